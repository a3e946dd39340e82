"""The totals that agents share for themselves.

A receiver keeps the newest totals from each sender and learns only the difference. So each
observation counts once, and a later share repairs a lost or overtaken one.
"""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.comms.pool import NONE, Pool, new_items, take_new_places
from fccma2b_env.engine.model.knowledge import Knowledge, learn
from fccma2b_env.engine.spec import OWN, Blame, EpisodeSpec
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import GROWS, Floats2D, Ints2D, array_type

_TOTALS = np.dtype([("count", np.int64), ("total", np.float64)])


class Ledger(Pool):
    """Each agent's own totals, and the newest that each receiver has heard of them."""

    counts: Ints2D  # [agent, arm]: its own observations, as it tells them
    sums: Floats2D
    # What each receiver has heard: K items for each pair, from the first share between them.
    starts: Ints2D  # [sender, receiver]
    items: Annotated[Any, array_type(_TOTALS), GROWS]


def _n_rows(spec: EpisodeSpec) -> int:
    return spec.problem.n_agents if OWN in spec.protocols else 0


def new_ledger(spec: EpisodeSpec, blame: Blame) -> Ledger:
    n_rows = _n_rows(spec)
    n_arms = spec.problem.n_arms
    return Ledger(
        counts=np.zeros((n_rows, n_arms), dtype=np.int64),
        sums=np.zeros((n_rows, n_arms)),
        starts=np.zeros((n_rows, n_rows), dtype=np.int64),
        items=new_items(1, _TOTALS),
        limit=1 + n_rows**2 * n_arms,
        blame=blame,
    )


@inlined
def add_own(ledger: Ledger, agent: int, arm: int, value: float) -> None:
    ledger.counts[agent, arm] += 1
    ledger.sums[agent, arm] += value


@inlined
def hear_totals(
    ledger: Ledger,
    knowledge: Knowledge,
    sender: int,
    receiver: int,
    arm: int,
    count: int,
    total: float,
) -> None:
    start = ledger.starts[sender, receiver]
    n_arms = ledger.counts.shape[1]
    if start == NONE:
        start = ledger.starts[sender, receiver] = take_new_places(ledger, n_arms, sender)
        for place in range(start, start + n_arms):
            ledger.items[place].count = 0
            ledger.items[place].total = 0.0
    heard = ledger.items[np.uint64(start + arm)]
    if count > heard.count:
        learn(knowledge, receiver, sender, arm, count - heard.count, total - heard.total)
        heard.count = count
        heard.total = total
