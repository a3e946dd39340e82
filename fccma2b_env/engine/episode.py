"""One episode: its state, and the steps by which every interface plays it.

A slot is played by `settle`, each deciding agent's turn in index order, and then `end_slot`. A turn
is `pull` and then `take_in`. All of a slot's arms must be chosen before its first `take_in`, which
may teach others at once.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.answers import NO_ANSWER, Answers, score_answers
from fccma2b_env.engine.comms.channel import Channel, collect_due
from fccma2b_env.engine.comms.deliveries import next_occupied
from fccma2b_env.engine.comms.distortion import Distortion, told_arm, told_value
from fccma2b_env.engine.comms.payloads import NUMBERS_PER_ARM
from fccma2b_env.engine.comms.protocols import Protocols, pass_on, send_batches
from fccma2b_env.engine.comms.traffic import count_broadcast, n_messages, traffic_totals
from fccma2b_env.engine.comms.trays import empty, next_filled
from fccma2b_env.engine.dispatch import (
    Dispatcher,
    after_deciding,
    after_late_feedback,
    after_observing,
    after_unseen_pull,
    before_observing,
    land_arrived,
)
from fccma2b_env.engine.model.arms import Arms, apply_changes, draw_reward, gap_of, weigh_arms
from fccma2b_env.engine.model.clock import Clock, is_absent, open_slot
from fccma2b_env.engine.model.feedback import LateFeedback, new_waiting, next_due, take_waiting
from fccma2b_env.engine.model.knowledge import Observable, learn, row_of
from fccma2b_env.engine.payoff import Payoff
from fccma2b_env.engine.plans import Plans
from fccma2b_env.engine.rewards import Rewards
from fccma2b_env.jit.calls import call_at, optional_field
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Floats, Floats2D, InPython, Ints, Ints2D, ReadInts, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem

N_OUR_CURVES = 3


class Episode(Struct):
    """The whole state of one run."""

    clock: Clock
    arms: Arms
    observable: Observable
    rewards: Rewards
    answers: Answers
    distortion: Distortion
    protocols: Protocols
    channel: Channel
    has_hooks: bool
    has_payoff: bool
    payoff: Payoff  # not set unless it has one
    has_late_feedback: bool
    late_feedback: LateFeedback  # not set unless it has
    next_feedback: int  # the slot in which some is next due
    plans: Plans
    actions: Ints  # the arms chosen for this slot
    credited: Ints  # under which they are observed: the very same array, unless a payoff hides it
    send_choices: Ints2D  # and what follows the arm in each action
    highest_choices: ReadInts  # of those, by agent
    pulls: Ints2D
    regret: float
    agent_regret: Floats
    earned: Floats
    totals: Floats  # of a payoff's metrics
    metric_names: InPython[tuple[str, ...]]


class DispatchingEpisode(Episode):
    """An episode with hooks or replies. As a class of its own, it is compiled only if used."""

    dispatcher: Dispatcher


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
        numbers: The numbers in the messages.
        hops: The links on the messages' routes; one each without a network.
        answers: The arm that each agent has recommended, or −1.
        answer_slots: The slot in which it did, or −1.
        simple_regret: The answers' mean gap. For a missing one, the best-looking arm stands in.
        wrong: The share of those that are not a best arm.
        last_answer_slot: The slot by which every agent has answered, or else the horizon.
        earned: The sum of each agent's rewards, observed or not.
        totals: By name, those of a payoff's own metrics.
    """

    regret: float
    agent_regret: NDArray[np.float64]
    pulls: NDArray[np.int64]
    messages: int
    honest_regret: float
    cost: float
    numbers: int
    hops: int
    answers: NDArray[np.int64]
    answer_slots: NDArray[np.int64]
    simple_regret: float
    wrong: float
    last_answer_slot: int
    earned: NDArray[np.float64]
    totals: dict[str, float]


def payoff_of(episode: Episode) -> Payoff | None:
    return episode.payoff if episode.has_payoff else None


def stats_of(episode: Episode, problem: Problem) -> Stats:
    messages, numbers, hops = traffic_totals(episode.channel.traffic, problem)
    honest = episode.regret
    if problem.malicious:
        honest = float(np.delete(episode.agent_regret, list(problem.malicious)).sum())
    if episode.has_payoff:  # it may have changed the means of those who have not decided since
        weigh_arms(episode.arms, episode.arms.clients)
    answers = episode.answers
    knowledge = episode.observable.knowledge
    gap, wrong, last_slot = score_answers(answers, episode.arms, knowledge, problem.horizon)
    if isinstance(episode, DispatchingEpisode):
        has_forgotten = ~episode.dispatcher.running_totals & (answers.arms == NO_ANSWER)
        if has_forgotten[episode.arms.clients].any():  # nothing can stand in for its answer
            gap = wrong = np.nan
    if not answers.have_meaning:
        gap = wrong = np.nan
    return Stats(
        regret=episode.regret,
        agent_regret=episode.agent_regret.copy(),
        pulls=episode.pulls.copy(),
        messages=messages,
        honest_regret=honest,
        cost=messages * problem.message_cost,
        numbers=numbers,
        hops=hops,
        answers=answers.arms.copy(),
        answer_slots=answers.slots.copy(),
        simple_regret=gap,
        wrong=wrong,
        last_answer_slot=last_slot,
        earned=episode.earned.copy(),
        totals=dict(zip(episode.metric_names, episode.totals.tolist(), strict=True)),
    )


def n_curves(episode: Episode) -> int:
    return N_OUR_CURVES + len(episode.totals)


@kernel
def write_checkpoint(episode: Episode, curves: Floats2D, column: int) -> None:
    """So far: the regret, the worst agent's regret, the messages, and a payoff's totals."""
    worst = -np.inf
    for agent in episode.arms.clients:
        worst = max(worst, episode.agent_regret[agent])
    curves[0, column] = episode.regret
    curves[1, column] = worst
    curves[2, column] = n_messages(episode.channel.traffic)
    for metric in range(len(episode.totals)):
        curves[N_OUR_CURVES + metric, column] = episode.totals[metric]


@inlined
def is_arm(episode: Episode, arm: int) -> bool:
    return 0 <= arm < episode.pulls.shape[1]


@inlined
def settle(episode: Episode) -> None:
    """Before a slot's first turn. A payoff says what all of its pulls pay and show."""
    clock = episode.clock
    after_deciding(optional_field(episode, "dispatcher"), clock.deciders[: clock.n_deciders])
    if episode.has_payoff and clock.n_deciders > 0:
        if episode.payoff.redirect != 0:
            call_at(episode.payoff.redirect, episode.payoff.parameters, episode.payoff)
        call_at(episode.payoff.pay, episode.payoff.parameters, episode.payoff)


@inlined
def pull(episode: Episode, agent: int) -> None:
    """A deciding agent pulls the arm in `actions`, which must be valid. Nobody sees it yet."""
    arm = as_index(episode.actions[agent])
    rewards = episode.rewards
    if episode.has_payoff:
        gap = rewards.lost[agent]
    else:
        is_local = episode.observable.local[agent, arm]
        rewards.earned[agent] = draw_reward(episode.arms, agent, arm, is_local, episode.clock.slot)
        rewards.lost[agent] = gap = gap_of(episode.arms, agent, arm, is_local)
        rewards.was_observed[agent] = is_local
    episode.pulls[agent, arm] += 1
    episode.regret += gap
    episode.agent_regret[agent] += gap
    episode.earned[agent] += rewards.earned[agent]


@inlined
def take_in(episode: Episode, agent: int) -> None:
    """The agent observes its pull, if it can, and sends what follows from that."""
    before_observing(optional_field(episode, "dispatcher"), agent, episode.clock.slot)
    if episode.has_late_feedback:
        _put_off_feedback(episode, agent)
        return
    rewards = episode.rewards
    feedback = rewards.was_observed[agent], rewards.observed[agent], rewards.signals[agent]
    _observe(episode, agent, as_index(episode.credited[agent]), *feedback)
    after_observing(optional_field(episode, "dispatcher"), agent, episode.clock.slot)


@kernel
def _put_off_feedback(episode: Episode, agent: int) -> None:
    """The agent observes nothing now, and has decided on the last feedback that it got."""
    rewards = episode.rewards
    due = episode.clock.slot + episode.late_feedback.delay
    if due <= episode.clock.horizon:
        waiting = new_waiting(episode.late_feedback)
        waiting.due = due
        waiting.agent = agent
        waiting.arm = episode.credited[agent]
        waiting.is_observed = rewards.was_observed[agent]
        waiting.reward = rewards.observed[agent]
        waiting.signal = rewards.signals[agent]
        waiting.ends_plan = episode.plans.pulls_left[agent] == 0
        episode.next_feedback = next_due(episode.late_feedback)
    _show_feedback(episode.observable, agent, False, 0.0, 0.0)
    after_unseen_pull(optional_field(episode, "dispatcher"), agent, episode.clock.slot)


@kernel
def _observe_what_is_due(episode: Episode) -> None:
    """An agent that is absent misses its feedback."""
    now = episode.clock.slot
    while episode.next_feedback == now:
        due = take_waiting(episode.late_feedback)
        episode.next_feedback = next_due(episode.late_feedback)
        if not is_absent(episode.clock.presence, due.agent, now):
            _observe(episode, due.agent, due.arm, due.is_observed, due.reward, due.signal)
            after_late_feedback(
                optional_field(episode, "dispatcher"), due.agent, now, due.ends_plan
            )


@inlined
def _show_feedback(
    observable: Observable, agent: int, is_observed: bool, reward: float, signal: float
) -> None:
    observable.last_observed[agent] = is_observed
    observable.last_reward[agent] = reward if is_observed else 0.0
    if len(observable.last_signal) > 0:
        observable.last_signal[agent] = signal


@inlined
def _observe(
    episode: Episode, agent: int, arm: int, is_observed: bool, reward: float, signal: float
) -> None:
    knowledge = episode.observable.knowledge
    slot = episode.clock.slot
    episode.observable.last_arm[agent] = arm
    _show_feedback(episode.observable, agent, is_observed, reward, signal)
    if is_observed:
        learn(knowledge, row_of(knowledge, agent), agent, arm, 1, reward)
        if knowledge.is_common:
            count_broadcast(episode.channel.traffic, agent, NUMBERS_PER_ARM)
        else:
            value = told_value(episode.distortion, agent, slot, reward)
            pass_on(episode.protocols, agent, told_arm(episode.distortion, agent, arm), value, slot)


@inlined
def end_slot(episode: Episode, latest: int) -> None:
    """Deliver what is due, and move on: past slots where nothing happens, up to `latest`."""
    clock = episode.clock
    channel = episode.channel
    now = episode.clock.slot
    if episode.next_feedback == now:
        _observe_what_is_due(episode)
    if episode.protocols.next_batch == now:
        send_batches(episode.protocols, now)
    if channel.wheel.n_lists > 0:
        collect_due(channel, now)
    land_arrived(optional_field(episode, "dispatcher"), now)
    empty(channel.trays, channel.knowledge, now)

    limit = min(latest, clock.next_busy_slot, clock.horizon + 1, episode.protocols.next_batch)
    limit = next_filled(channel.trays, now + 1, min(limit, episode.next_feedback))
    begin_slot(episode, next_occupied(channel.wheel, now + 1, limit))


@inlined
def begin_slot(episode: Episode, slot: int) -> None:
    open_slot(episode.clock, slot)
    apply_changes(episode.arms, episode.pulls, slot)
    show(episode)


@inlined
def show(episode: Episode) -> None:
    """A payoff sets the means and features on which this slot's deciders will decide."""
    if episode.has_payoff and episode.payoff.show != 0 and episode.clock.n_deciders > 0:
        call_at(episode.payoff.show, episode.payoff.parameters, episode.payoff)
