"""What agents know of the arms, and all else that they can see. It is never the history."""

import numpy as np

from fccma2b_env.engine.lookups import Lookups, inverse_root, shared_lookups
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import (
    Flags,
    Flags2D,
    Floats,
    Floats2D,
    Floats3D,
    Ints,
    Ints2D,
    Ints3D,
    ReadFlags2D,
    as_index,
    as_int,
)
from fccma2b_env.jit.intrinsics import larger, smaller
from fccma2b_env.jit.structs import Struct


class Knowledge(Struct):
    """Counts, sums and means by arm: a row for each agent, or one if all know the same."""

    is_common: bool  # then one row serves all agents
    lowest_mean: float
    highest_mean: float
    counts: Ints2D  # [row, arm]
    sums: Floats2D
    means: Floats2D
    inverse_roots: Floats2D
    lookups: Lookups
    by_sender: bool
    sender_counts: Ints3D  # [row, sender, arm]
    sender_sums: Floats3D
    sender_means: Floats3D


def new_knowledge(
    n_agents: int, n_arms: int, *, is_common: bool, by_sender: bool, is_bounded: bool = True
) -> Knowledge:
    shape = (1 if is_common else n_agents, n_arms)
    sender_shape = (shape[0], n_agents if by_sender else 0, n_arms)
    return Knowledge(
        is_common=is_common,
        lowest_mean=0 if is_bounded else -np.inf,
        highest_mean=1 if is_bounded else np.inf,
        counts=np.zeros(shape, dtype=np.int64),
        sums=np.zeros(shape),
        means=np.zeros(shape),
        inverse_roots=np.full(shape, np.inf),
        lookups=shared_lookups(),
        by_sender=by_sender,
        sender_counts=np.zeros(sender_shape, dtype=np.int64),
        sender_sums=np.zeros(sender_shape),
        sender_means=np.zeros(sender_shape),
    )


@inlined
def row_of(knowledge: Knowledge, agent: int) -> int:
    return as_index(0 if knowledge.is_common else agent)


@inlined
def _mean(knowledge: Knowledge, total: float, count: int) -> float:
    """Noise can push an average past any reward. The sum is kept whole, so no bias builds up."""
    return smaller(larger(total / count, knowledge.lowest_mean), knowledge.highest_mean)


@inlined
def flat_index(knowledge: Knowledge, row: int, arm: int) -> int:
    """The position of a row's arm in the flattened arrays."""
    return row * knowledge.counts.shape[1] + arm


@inlined
def add_at(knowledge: Knowledge, cell: int, count: int, total: float) -> None:
    count = as_int(knowledge.counts.flat[cell]) + count
    total = knowledge.sums.flat[cell] + total
    knowledge.counts.flat[cell] = count
    knowledge.sums.flat[cell] = total
    knowledge.means.flat[cell] = _mean(knowledge, total, count)
    knowledge.inverse_roots.flat[cell] = inverse_root(knowledge.lookups, count)


@inlined
def learn(knowledge: Knowledge, row: int, sender: int, arm: int, count: int, total: float) -> None:
    """Add `count` observations of an arm, whose values sum to `total`."""
    add_at(knowledge, flat_index(knowledge, row, arm), count, total)
    if knowledge.by_sender:
        cell = (row, sender, arm)
        knowledge.sender_counts[cell] += count
        knowledge.sender_sums[cell] += total
        knowledge.sender_means[cell] = _mean(
            knowledge, knowledge.sender_sums[cell], knowledge.sender_counts[cell]
        )


@inlined
def forget(knowledge: Knowledge, row: int) -> None:
    for arm in range(knowledge.counts.shape[1]):
        knowledge.counts[row, arm] = 0
        knowledge.sums[row, arm] = 0.0
        knowledge.means[row, arm] = 0.0
        knowledge.inverse_roots[row, arm] = np.inf
        for sender in range(knowledge.sender_counts.shape[1]):
            cell = (row, sender, arm)
            knowledge.sender_counts[cell] = 0
            knowledge.sender_sums[cell] = knowledge.sender_means[cell] = 0.0


class Observable(Struct):
    """All that agents can see of an episode. Observations and compiled rules read nothing else."""

    knowledge: Knowledge
    slot: Ints  # of length 1
    active: Flags
    local: Flags2D
    local_arms: Ints  # agent j's are from local_starts[j] to local_starts[j + 1]
    local_starts: Ints
    last_arm: Ints  # −1 before the first pull
    last_reward: Floats  # 0 if the arm was external
    last_observed: Flags
    unshared: Ints2D  # empty unless somebody chooses when to share
    # [receiver, sender]; empty unless somebody's action is a signal
    inbox_symbol: Ints2D
    inbox_arm: Ints2D
    # These three are empty without a payoff.
    features: Floats3D
    last_signal: Floats
    all_arms: Ints


def new_observable(
    knowledge: Knowledge,
    slot: Ints,
    active: Flags,
    n_local: int,
    *,
    counts_unshared: bool = False,
    has_inboxes: bool = False,
    has_payoff: bool = False,
    n_features: int = 0,
    has_signal: bool = False,
) -> Observable:
    """With a row for each flag in `active`, and room for `n_local` local arms in all."""
    n_agents = len(active)
    n_arms = knowledge.counts.shape[1]
    return Observable(
        knowledge=knowledge,
        slot=slot,
        active=active,
        local=np.zeros((n_agents, n_arms), dtype=np.bool_),
        local_arms=np.zeros(n_local, dtype=np.int64),
        local_starts=np.zeros(n_agents + 1, dtype=np.int64),
        last_arm=np.full(n_agents, -1, dtype=np.int64),
        last_reward=np.zeros(n_agents),
        last_observed=np.zeros(n_agents, dtype=np.bool_),
        unshared=np.zeros((n_agents, n_arms if counts_unshared else 0), dtype=np.int64),
        inbox_symbol=np.zeros((n_agents, n_agents if has_inboxes else 0), dtype=np.int64),
        inbox_arm=np.full((n_agents, n_agents if has_inboxes else 0), -1, dtype=np.int64),
        features=np.zeros((n_agents, n_arms, n_features)),
        last_signal=np.zeros(n_agents if has_signal else 0),
        all_arms=np.arange(n_arms if has_payoff else 0),
    )


@kernel
def set_local_arms(observable: Observable, local: ReadFlags2D) -> None:
    count = 0
    for agent in range(len(local)):
        for arm in range(local.shape[1]):
            observable.local[agent, arm] = local[agent, arm]
            if local[agent, arm]:
                observable.local_arms[count] = arm
                count = count + 1
        observable.local_starts[agent + 1] = count


@inlined
def arms_of(observable: Observable, agent: int) -> Ints:
    return observable.local_arms[
        observable.local_starts[agent] : observable.local_starts[agent + 1]
    ]


@inlined
def observable_arms(observable: Observable, agent: int) -> Ints:
    """The agent's local arms; or all, since a payoff may show it any."""
    return observable.all_arms if len(observable.all_arms) > 0 else arms_of(observable, agent)
