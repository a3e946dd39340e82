"""The floor: what uniformly random pulls lose in an episode, in expectation.

Under a payoff it is exact if the payoff never sees a pull, or if it says what random pulls lose.
Otherwise it is a mean over some fixed episodes, which all runs share.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fccma2b_env.engine.episode import Episode, begin_slot, settle
from fccma2b_env.engine.model.arms import gap_of
from fccma2b_env.engine.model.clock import Clock, new_clock, open_slot, start_clock
from fccma2b_env.engine.model.knowledge import arms_of
from fccma2b_env.engine.payoff import blame_payoff
from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.engine.spec import CommSpec, EpisodeSpec
from fccma2b_env.engine.streams import below, in_slot
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Ints, Keys, as_index
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.payoff_setting import is_ours, metrics_of, sees_pulls
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import reference_seeds, rule_key

_CELLS_PER_CALL = 10**7  # compiled code cannot hear Ctrl-C
_SLOTS_PER_BLOCK = 100_000
_FEWEST_EPISODES = 16
_MOST_EPISODES = 100
_SLOTS_FOR_A_MEAN = 20_000
_MOST_KNOWN = 100_000
_known: dict[tuple[str, int | str], Any] = {}
Found = TypeVar("Found")


class Floors:
    """Finds the floors of one problem's runs.

    A user's payoff may be edited at any time. So its floors are remembered only under an
    `occasion`, which names one call's use of this problem.
    """

    def __init__(self, problem: Problem, occasion: str) -> None:
        self._problem = problem
        self._occasion = occasion
        self._spare = Simulator()

    def of(self, episode: Episode, instance: Instance[Problem]) -> float:
        """The floor of a finished episode."""
        if not episode.has_payoff:
            return _without_payoff(episode, instance)
        return self.under_payoff(instance)

    def under_payoff(self, instance: Instance[Problem]) -> float:
        payoff = instance.problem.payoff
        if _says_its_floor(payoff) or not sees_pulls(payoff):
            return self._remembered(instance.problem, instance.seed, lambda: self._of_one(instance))
        return self._remembered(instance.problem, "regret", self._shared_regret)

    def totals(self) -> dict[str, float]:
        """What a payoff's own metrics come to under random pulls: a mean that all runs share."""
        names = metrics_of(self._problem.payoff)
        return self._remembered(self._problem, "totals", self._shared_totals) if names else {}

    def _remembered(self, problem: Problem, what: int | str, find: Callable[[], Found]) -> Found:
        key = problem.digest if is_ours(problem.payoff) else self._occasion, what
        if key not in _known:
            if len(_known) > _MOST_KNOWN:
                _known.clear()
            _known[key] = find()
        return _known[key]

    def _shared_instances(self) -> Iterator[Instance[Problem]]:
        count = _SLOTS_FOR_A_MEAN // self._problem.horizon
        seeds = reference_seeds(min(max(count, _FEWEST_EPISODES), _MOST_EPISODES))
        return map(self._problem.instance, seeds)

    def _shared_regret(self) -> float:
        return float(np.mean([*map(self._of_one, self._shared_instances())]))

    def _shared_totals(self) -> dict[str, float]:
        totals = []
        for instance in self._shared_instances():
            episode = _played_at_random(instance, self._spare)
            totals.append(episode.totals.copy())
        return dict(zip(episode.metric_names, np.mean(totals, axis=0).tolist(), strict=True))

    def _of_one(self, instance: Instance[Problem]) -> float:
        if _says_its_floor(instance.problem.payoff):
            return _as_the_payoff_says(instance)
        return _played_at_random(instance, self._spare).regret


def _without_payoff(episode: Episode, instance: Instance[Problem]) -> float:
    arms = episode.arms
    means = episode.arms.segment_means
    if arms.external_pulls and not arms.has_rows and len(means) == 1:  # the same, but quicker
        return float(episode.pulls.sum() * ((means.max() - means[0]).sum() / means.size))
    decisions = episode.pulls.sum(axis=1)
    if instance.problem.has_own_means:
        pays = arms.local | arms.external_pulls
        gaps = (arms.best_means[:, None] - arms.worths) * pays
        return float(decisions @ (gaps.sum(axis=1) / pays.sum(axis=1).clip(1)))
    by_segment = (
        np.concatenate([arms.decisions_before[1:], decisions[None]]) - arms.decisions_before
    )
    if arms.external_pulls:
        gaps = (means.max(axis=1, keepdims=True) - means).sum(axis=1) / means.shape[1]
        return float(by_segment.sum(axis=1) @ gaps)
    gaps = np.zeros(by_segment.shape)
    for agent, local in enumerate(instance.local_arms):
        if local:
            gaps[:, agent] = means[:, local].max(axis=1) - means[:, local].mean(axis=1)
    return float(np.vdot(by_segment, gaps.clip(0)))


def _says_its_floor(payoff: object) -> bool:
    """A subclass that changes the rules does not inherit the floor of the old ones."""
    for cls in type(payoff).__mro__:
        if vars(cls).keys() & {"random_regret", "start", "show", "redirect", "pay"}:
            return "random_regret" in vars(cls)
    return False


def _as_the_payoff_says(instance: Instance[Problem]) -> float:
    """It is asked about the slots that have deciders, a block at a time."""
    problem = instance.problem
    clock = new_clock(problem)
    start_clock(clock, instance.seed)
    slots, n_deciders = np.empty((2, min(problem.horizon, _SLOTS_PER_BLOCK)), dtype=np.int64)
    floor = 0.0
    while count := _list_busy_slots(clock, slots, n_deciders):
        floor += problem.payoff.random_regret(instance, slots[:count], n_deciders[:count])
    if not math.isfinite(floor):
        raise ValueError(f"{type(problem.payoff).__name__}.random_regret gave {floor}.")
    return float(floor)


@kernel
def _list_busy_slots(clock: Clock, slots: Ints, n_deciders: Ints) -> int:
    """Fill the arrays from the clock's slot on, and return how far."""
    count = 0
    while count < len(slots) and clock.slot <= clock.horizon:
        slots[count] = clock.slot
        n_deciders[count] = clock.n_deciders
        count += int(clock.n_deciders > 0)
        open_slot(clock, min(clock.next_busy_slot, clock.horizon + 1))
    return count


def _played_at_random(instance: Instance[Problem], spare: Simulator) -> Episode:
    problem = instance.problem
    agents = range(instance.problem.n_agents)
    keys = np.array([rule_key(instance.seed, agent) for agent in agents], dtype=np.uint64)
    again = spare.start(instance, EpisodeSpec(problem, (CommSpec("none"),) * len(agents), False))
    most_slots = 1 + _CELLS_PER_CALL // again.pulls.size
    try:
        while again.clock.slot <= problem.horizon:
            _pull_at_random(again, keys, most_slots, sees_pulls(problem.payoff))
    except Exception as error:
        blame_payoff(error, [again.payoff])
        error.add_note("That was under random pulls, which give the floor.")
        raise
    return again


@kernel
def _pull_at_random(episode: Episode, keys: Keys, most_slots: int, must_pull: bool) -> None:
    """Nobody observes anything, since no payoff can tell."""
    clock = episode.clock
    for _ in range(most_slots):
        deciders = clock.deciders[: clock.n_deciders]
        if must_pull:
            for agent in deciders:
                episode.actions[agent] = _random_arm(episode, agent, keys[agent])
            settle(episode)
        for agent in deciders:
            episode.regret += (
                episode.rewards.lost[agent] if must_pull else _mean_gap(episode, agent)
            )
        begin_slot(episode, min(clock.next_busy_slot, clock.horizon + 1))
        if clock.slot > clock.horizon:
            break


@inlined
def _random_arm(episode: Episode, agent: int, agents_key: np.uint64) -> int:
    """The very pull of the policy `random`."""
    key = in_slot(agents_key, episode.clock.slot)
    local = arms_of(episode.observable, agent)
    if episode.arms.external_pulls or len(local) == 0:
        return below(key, 0, episode.pulls.shape[1])
    return local[below(key, 0, len(local))]


@inlined
def _mean_gap(episode: Episode, agent: int) -> float:
    """Over the arms that pay the agent."""
    arms = episode.arms
    total = 0.0
    count = 0
    for arm in range(arms.local.shape[1]):
        is_local = arms.local[agent, arm]
        if arms.external_pulls or is_local:
            total += gap_of(arms, agent, as_index(arm), is_local)
            count += 1
    return total / max(count, 1)
