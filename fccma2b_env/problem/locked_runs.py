"""What a run loses that locks on the second-best arm. A safe interval imagines such a run."""

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import reference_seeds

_MOST_INSTANCES = 64
_CELLS_FOR_A_MEAN = 100_000
_ROUNDING = 1e-12  # averages that are equal may differ by this
_MOST_KNOWN = 20_000
_known_shares: dict[str, float] = {}  # by the problem's digest


def locked_share(problem: Problem) -> float:
    """That loss as a share of the floor, over some fixed instances. With two arms it is 2.

    Under a payoff it is that of the instance's means, before the payoff writes any.
    """
    if problem.digest not in _known_shares:
        if len(_known_shares) >= _MOST_KNOWN:
            _known_shares.clear()
        count = min(_MOST_INSTANCES, 1 + _CELLS_FOR_A_MEAN // (problem.n_agents * problem.n_arms))
        instances = map(problem.instance, reference_seeds(count if _draws_gaps(problem) else 1))
        locked, floor = sum(map(_losses, instances), np.zeros(2))
        _known_shares[problem.digest] = float(locked / floor) if floor > 0 else 0.0
    return _known_shares[problem.digest]


def _draws_gaps(problem: Problem) -> bool:
    draws_means = problem.means is None or problem.means_spread > 0
    return draws_means or bool(problem.vary) or not problem.external_pulls


def _losses(instance: Instance[Problem]) -> NDArray[np.float64]:
    """What the second-best arm loses, and what a random one does, at the agents' rates."""
    problem = instance.problem
    pays = np.full((1, problem.n_arms), True) if problem.external_pulls else instance.local
    first = instance.means
    if problem.has_own_means:
        first = problem.personal * instance.agent_means + (1 - problem.personal) * first
    lengths = np.diff([1, *problem.change_slots, problem.horizon + 1])
    losses = np.zeros(2)
    for length, worths in zip(lengths, [first, *problem.later_means], strict=True):
        best = np.where(pays, worths, -np.inf).max(axis=1, keepdims=True)
        gaps = np.where(pays, best - worths, 0)
        second = np.where(gaps > _ROUNDING, gaps, gaps.max(axis=1, keepdims=True)).min(axis=1)
        at_random = gaps.sum(axis=1) / pays.sum(axis=1).clip(1)
        losses += length * (problem.rates * [second, at_random]).sum(axis=1)
    return losses
