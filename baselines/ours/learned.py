import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env import Problem
from fccma2b_env.policy import Assumption, BatchContext, unmet_assumption

Array = NDArray[Any]
N_INPUTS = 12
N_HIDDEN = 12
N_WEIGHTS = (N_HIDDEN + 1) * N_INPUTS + N_HIDDEN
_MEAN, _SMOOTHED, _WIDTH, _LOCAL, _LAST_ARM, _, _, _TIME_SPENT, _SLOT_WIDTH = range(9)


def inputs_of(observations: Array) -> Array:
    """From "arms" observations [row, arm, feature] to [input, row, arm].

    Arms meet only here, through the leader, which is the arm with the largest smoothed mean.
    """
    columns = np.ascontiguousarray(observations[..., : _SLOT_WIDTH + 1].transpose(2, 0, 1))
    mean = columns[_SMOOTHED]
    width = columns[_WIDTH]
    local = columns[_LOCAL]
    top = mean.max(axis=1, keepdims=True)
    is_leader = mean == top
    gap = top - mean
    leaders_width = np.where(is_leader, width, 1).min(axis=1, keepdims=True)
    middle = (mean + top) / 2
    distance = gap / (width * np.sqrt(middle * (1 - middle) + 1e-4))  # in standard errors
    spent = columns[_TIME_SPENT, :, :1]
    slot_width = columns[_SLOT_WIDTH, :, :1]
    log_left = np.log((1 - spent) / (spent * slot_width**2 + slot_width**4))
    log_count = -2 * np.log(width)
    inputs = np.empty((N_INPUTS, *mean.shape), observations.dtype)
    inputs[0] = 1
    inputs[1] = 2 * local - 1
    inputs[2] = is_leader
    inputs[3] = 3 * gap
    inputs[4] = np.minimum(distance, 6) / 2
    inputs[5] = 2 * width
    inputs[6] = log_count / 2 - 1
    inputs[7] = -np.log(leaders_width) - 1
    inputs[8] = np.minimum(log_left, 12) / 2 - 2
    inputs[9] = 4 * top - 3
    inputs[10] = local * width * 2
    inputs[11] = np.log(mean.shape[1]) - 2.5
    return inputs


def scores_of(inputs: Array, weights: Array) -> Array:
    """One hidden layer, and a direct path. `weights` has a row for each equal part of the rows."""
    n_parts = len(weights)
    first = weights[:, :-N_HIDDEN].reshape(n_parts, N_HIDDEN + 1, N_INPUTS)
    layer = first @ inputs.reshape(N_INPUTS, n_parts, -1).transpose(1, 0, 2)
    hidden = np.maximum(layer[:, 1:], 0, out=layer[:, 1:])
    scores = layer[:, :1] + weights[:, None, -N_HIDDEN:] @ hidden
    return scores.reshape(inputs.shape[1:])


def _on_grid(values: Array, bits: int) -> Array:
    """With so few bits, every sum in the network is exact, whatever order a library adds in."""
    return np.rint(values.astype(np.float64) * 2.0**bits) * 2.0**-bits


class Learned:
    """A small network that scores each arm alike, trained on the tasks for learners.

    Pull the arm with the highest score. It works at any number of arms and agents, but it has only
    seen horizons of a few hundred slots. `examples/train_learned.py` makes its weights.

    Args:
        weights: A file that the script wrote; by default the one that ships.
    """

    batched = True
    observation_mode = "arms"

    def __init__(self, weights: str | Path | None = None) -> None:
        self.weights = None if weights is None else str(weights)
        path = Path(weights or Path(__file__).with_suffix(".json"))
        self._weights = _on_grid(np.array(json.loads(path.read_bytes()), ndmin=2), 12)
        if self._weights.shape != (1, N_WEIGHTS):
            raise ValueError(f"{path} must hold a list of {N_WEIGHTS} weights.")

    def unsuited(self, problem: Problem) -> str | None:
        return unmet_assumption(problem, Assumption.BOUNDED_REWARDS | Assumption.NO_PAYOFF)

    def __call__(self, context: BatchContext) -> "_Agents":
        return _Agents(context, self._weights)


class _Agents:
    """All agents of a block of runs, which share the weights."""

    def __init__(self, context: BatchContext, weights: Array) -> None:
        self.context = context
        self.weights = weights

    def act(self, observations: Array) -> Array:
        scores = scores_of(_on_grid(inputs_of(observations), 14), self.weights)
        scores += 1e-9 * self.context.uniform(self.context.n_arms)  # for ties
        if not self.context.external_pulls.all():
            local = observations[..., _LOCAL] > 0
            may_pull_any = self.context.external_pulls | ~local.any(axis=1)
            scores[~(local | may_pull_any[:, None])] = -np.inf
        return scores.argmax(axis=1)
