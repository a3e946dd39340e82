"""One episode: its state, and the steps by which every interface plays it.

A slot is played by giving each deciding agent its turn, in index order, and then `end_slot`. All
of a slot's arms must be chosen before its first turn, because a turn may teach others at once.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.arms import Arms, draw_reward, new_arms
from fccma2b_env.engine.clock import Clock, new_clock, open_slot
from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.knowledge import (
    Knowledge,
    LastPulls,
    all_know_the_same,
    learn,
    new_knowledge,
    new_last_pulls,
    row_of,
)
from fccma2b_env.engine.messages.post import count_broadcast, new_post, parcel_capacity
from fccma2b_env.engine.messages.protocols import (
    Outbox,
    buffers_per_agent,
    end_of_slot,
    new_outbox,
    next_event,
    share,
)
from fccma2b_env.engine.messages.reports import Reporter, new_reporter, report
from fccma2b_env.engine.messages.wheel import PARCEL, places_for
from fccma2b_env.engine.structs import (
    Flags2D,
    Floats,
    Ints,
    Ints2D,
    Struct,
    as_index,
)
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.limits import require_memory, size_text
from fccma2b_env.problem.problem import Problem

REWARD_MODES = ("earned", "observed", "team")
_OBSERVED, _TEAM = map(REWARD_MODES.index, ("observed", "team"))
_MOST_PARCELS = 3 * 10**9  # their places are numbered in 32 bits


class Episode(Struct):
    clock: Clock
    arms: Arms
    knowledge: Knowledge
    reporter: Reporter
    outbox: Outbox
    local: Flags2D
    actions: Ints  # the arms chosen for this slot
    earned: Floats  # by each agent's last pull, observed or not
    last_pulls: LastPulls
    pulls: Ints2D
    regret: float
    agent_regret: Floats
    message_cost: float
    charged: Ints  # the messages of each agent that have been paid for


@dataclass(frozen=True, eq=False)
class Stats:
    """The totals of an episode so far.

    Attributes:
        regret: Pseudo-regret, summed over all decisions.
        agent_regret: The same for each agent.
        pulls: M×K counts of pulls, local and external.
        messages: Transmissions to one agent each, lost ones included.
        honest_regret: The regret of the agents that are not malicious.
        cost: What the messages cost; it is no part of the regret.
    """

    regret: float
    agent_regret: NDArray[np.float64]
    pulls: NDArray[np.int64]
    messages: int
    honest_regret: float
    cost: float


def stats_of(episode: Episode, problem: Problem) -> Stats:
    messages, honest = int(episode.outbox.post.sent.sum()), episode.regret
    if problem.malicious:
        honest = float(np.delete(episode.agent_regret, list(problem.malicious)).sum())
    return Stats(
        episode.regret,
        episode.agent_regret.copy(),
        episode.pulls.copy(),
        messages,
        honest,
        messages * problem.message_cost,
    )


def require_room(
    problem: Problem, by_sender: bool, *, copies: int = 1, processes: int = 1, beside: int = 0
) -> None:
    """Refuse episodes that cannot fit in memory, each with `beside` more bytes of its user's."""
    agents, arms = problem.n_agents, problem.n_arms
    rows, pairs, parcels = 1, 0, 0
    if not all_know_the_same(problem):
        rows, pairs, parcels = agents, agents**2, parcel_capacity(problem)
    each = (
        8_000
        + agents * arms * (40 + 16 * buffers_per_agent(problem))
        + rows * arms * (64 + 24 * agents * by_sender)
        + pairs * 56
        + places_for(parcels) * PARCEL.itemsize
        + beside
    )
    what = f"An episode with {agents:,} agents and {arms:,} arms"
    what += f", and up to {parcels:,} messages in flight," * (parcels > 0)
    what += f" in {copies:,} copies" * (copies > 1)
    advice = "Use fewer agents, arms, copies or workers, or a shorter delay."
    require_memory(copies * each, what, advice, processes)
    if parcels > _MOST_PARCELS:
        raise MemoryError(f"{what} is past the limit of {_MOST_PARCELS:,} ({size_text(each)}).")


def new_episode(instance: Instance, by_sender: bool) -> Episode:
    """An episode at slot 1. Call `require_room` first."""
    problem, n_agents = instance.problem, instance.problem.n_agents
    knowledge = new_knowledge(
        n_agents, problem.n_arms, is_common=all_know_the_same(problem), by_sender=by_sender
    )
    episode = Episode(
        clock=new_clock(problem, instance.seed),
        arms=new_arms(instance),
        knowledge=knowledge,
        reporter=new_reporter(instance),
        outbox=new_outbox(instance, new_post(instance, knowledge)),
        local=instance.local,
        actions=np.full(n_agents, -1, dtype=np.int64),
        earned=np.zeros(n_agents),
        last_pulls=new_last_pulls(n_agents),
        pulls=np.zeros(instance.local.shape, dtype=np.int64),
        agent_regret=np.zeros(n_agents),
        message_cost=problem.message_cost,
        charged=np.zeros(n_agents, dtype=np.int64),
    )
    open_slot(episode.clock, 1)
    return episode


@inlined
def is_arm(episode: Episode, arm: int) -> bool:
    return 0 <= arm < len(episode.arms.means)


@inlined
def play_turn(episode: Episode, agent: int) -> None:
    """A deciding agent pulls the arm in `actions`, which must be valid."""
    arm, slot, knowledge = as_index(episode.actions[agent]), episode.clock.slot, episode.knowledge
    reward, gap = draw_reward(episode.arms, agent, arm, slot), episode.arms.gaps[arm]
    observed = episode.local[agent, arm]
    episode.earned[agent], last = reward, episode.last_pulls
    last.arms[agent], last.observed[agent], last.rewards[agent] = (
        arm,
        observed,
        reward if observed else 0.0,
    )
    episode.pulls[agent, arm] += 1
    episode.regret += gap
    episode.agent_regret[agent] += gap
    if observed:
        learn(knowledge, row_of(knowledge, agent), agent, arm, 1, reward)
        if knowledge.is_common:
            count_broadcast(episode.outbox.post, agent)
        else:
            told_arm, told_value = report(episode.reporter, agent, slot, arm, reward)
            share(episode.outbox, agent, told_arm, told_value, slot)


@inlined
def end_slot(episode: Episode, latest: int) -> None:
    """Deliver what is due, and move on: past slots where nothing happens, up to `latest`."""
    clock = episode.clock
    end_of_slot(episode.outbox, clock.slot)
    limit = min(latest, clock.next_busy_slot, clock.horizon + 1)
    open_slot(clock, next_event(episode.outbox, clock.slot + 1, limit))


@kernel
def pay(episode: Episode, mode: int, first_turn: int, end_turn: int, rewards: Floats) -> None:
    """Add to `rewards` what some of this slot's turns pay."""
    for_all = 0.0
    for agent in episode.clock.deciders[first_turn:end_turn]:
        if mode == _TEAM:
            for_all += episode.earned[agent] / len(rewards)
        else:
            rewards[agent] += (
                episode.last_pulls.rewards[agent] if mode == _OBSERVED else episode.earned[agent]
            )
    if for_all > 0:
        for anyone in range(len(rewards)):
            rewards[anyone] += for_all


@kernel
def charge(episode: Episode, rewards: Floats) -> None:
    """Take from `rewards` the cost of the messages sent since the last charge."""
    if episode.message_cost > 0:
        sent = episode.outbox.post.sent
        for agent in range(len(rewards)):
            rewards[agent] -= episode.message_cost * (sent[agent] - episode.charged[agent])
            episode.charged[agent] = sent[agent]
