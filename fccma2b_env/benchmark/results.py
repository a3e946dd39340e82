"""The result of some runs of one policy on one problem."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

N_CHECKPOINTS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Arrays with one row for each run.

    Attributes:
        seeds: The episodes' seeds. `reset(seed=seeds[r])` and `make_agents` replay run r.
        regret: Pseudo-regret at the horizon.
        agent_regret: The same, runs × M.
        regret_curve: Regret so far, runs × `slots`.
        slots: The checkpoints of the curves; the last is the horizon.
        messages: Transmissions to one agent each.
        cost: What the messages cost; it is no part of the regret.
        honest_regret: The regret of the agents that are not malicious.
        random_regret: The floor: what uniformly random pulls lose, in expectation, in that run.
        numbers: The numbers in the messages. None in a result that version 0.1 stored.
        hops: The links on the messages' routes. None there too.
    """

    seeds: NDArray[np.int64]
    regret: NDArray[np.float64]
    agent_regret: NDArray[np.float64]
    regret_curve: NDArray[np.float64]
    slots: NDArray[np.int64]
    messages: NDArray[np.int64]
    cost: NDArray[np.float64]
    honest_regret: NDArray[np.float64]
    random_regret: NDArray[np.float64]
    numbers: NDArray[np.int64] | None = None
    hops: NDArray[np.int64] | None = None

    def __repr__(self) -> str:
        return f"Result(runs={len(self.seeds)}, mean regret {self.regret.mean():,.1f})"


PER_RUN = tuple(field.name for field in dataclasses.fields(Result) if field.name != "slots")


def checkpoints(horizon: int) -> NDArray[np.int64]:
    count = min(horizon, N_CHECKPOINTS)
    return np.arange(1, count + 1, dtype=np.int64) * horizon // count


def _recorded(parts: Sequence[Result]) -> list[str]:
    return [name for name in PER_RUN if all(getattr(part, name) is not None for part in parts)]


def joined(parts: Sequence[Result]) -> Result:
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _recorded(parts)
    }
    return Result(slots=parts[0].slots, **columns)


def in_order_of(result: Result, seeds: Any) -> Result:
    """The runs that have these seeds, once each and in this order."""
    rows = {seed: row for row, seed in enumerate(result.seeds.tolist())}
    order = [rows[seed] for seed in np.asarray(seeds).tolist() if seed in rows]
    columns = {name: getattr(result, name)[order] for name in _recorded([result])}
    return Result(slots=result.slots, **columns)
