"""Building an episode from its parts, and starting it again in the same memory.

A part `x` has `new_x`, for all that the spec fixes. If the seed matters, it has `start_x` too.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fccma2b_env.engine.answers import new_answers
from fccma2b_env.engine.comms.channel import new_channel
from fccma2b_env.engine.comms.distortion import new_distortion, start_distortion
from fccma2b_env.engine.comms.outbox import new_outbox
from fccma2b_env.engine.comms.protocols import new_protocols
from fccma2b_env.engine.comms.routes import start_links, start_routes
from fccma2b_env.engine.dispatch import new_dispatcher
from fccma2b_env.engine.episode import DispatchingEpisode, Episode, show
from fccma2b_env.engine.memory import episode_bytes, require_room
from fccma2b_env.engine.model.arms import new_arms, start_arms
from fccma2b_env.engine.model.clock import NEVER, new_clock, start_clock
from fccma2b_env.engine.model.feedback import new_late_feedback
from fccma2b_env.engine.model.knowledge import (
    new_knowledge,
    new_observable,
    set_local_arms,
)
from fccma2b_env.engine.payoff import blame_payoff, new_payoff, start_payoff
from fccma2b_env.engine.plans import new_plans
from fccma2b_env.engine.rewards import EARNED, RewardMode, new_rewards
from fccma2b_env.engine.spec import Blame, EpisodeSpec
from fccma2b_env.jit.blanks import Blank
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.payoff_setting import metrics_of
from fccma2b_env.problem.problem import Problem

_LARGEST_SPARE = 1_000_000  # bytes; a larger episode takes longer to play than to build

Fitting = TypeVar("Fitting", bound=Struct)


class _Stage:
    """An episode's arrays, with their first contents."""

    def __init__(self, spec: EpisodeSpec, reward_mode: RewardMode) -> None:
        self.is_small = episode_bytes(spec) <= _LARGEST_SPARE
        if not self.is_small:
            require_room(spec)
        self.spec = spec
        self.episode = _new_episode(spec, reward_mode)
        self.blank = Blank(self.episode)
        self.fitting: tuple[Any, Any, Blank] | None = None


class Spares:
    """Stages that wait for their spec to come again, as it does under `vary`."""

    def __init__(self, room: int = 32) -> None:
        self._room = room
        self._count = 0
        self._stages: dict[EpisodeSpec, list[_Stage]] = {}

    def keep(self, stage: _Stage) -> None:
        if stage.is_small and self._count < self._room:
            self._stages.setdefault(stage.spec, []).append(stage)
            self._count += 1

    def take(self, spec: EpisodeSpec) -> _Stage | None:
        if not (stages := self._count and self._stages.get(spec)):
            return None
        self._count -= 1
        return stages.pop()

    def __reduce__(self) -> Any:
        return Spares, (self._room,)  # stages hold addresses


class Simulator:
    """Plays episodes one after another. While the spec stays the same, so do the arrays."""

    episode: Episode
    instance: Instance[Problem]
    spec: EpisodeSpec

    def __init__(self, reward_mode: RewardMode = EARNED, spares: Spares | None = None) -> None:
        """Simulators that share their spares must have one reward mode."""
        self._reward_mode = reward_mode
        self._spares = spares or Spares()
        self._stage: _Stage | None = None

    def start(self, instance: Instance[Problem], spec: EpisodeSpec) -> Episode:
        """An episode at slot 1. The last one is gone."""
        stage = last = self._stage
        if last is None or (spec is not last.spec and spec != last.spec):
            stage = self._spares.take(spec)
        if stage is None:
            stage = _Stage(spec, self._reward_mode)
        else:
            stage.blank.restore()
        if last is not None and last is not stage:
            self._spares.keep(last)
        self._stage = stage
        self.episode = stage.episode
        self.spec = stage.spec
        self.instance = instance
        return _started(stage.episode, instance, stage.spec)

    def leave(self) -> None:
        """Hand the stage to the spares, for whoever starts next. The episode is gone."""
        if self._stage is not None and self._stage.is_small:
            self._spares.keep(self._stage)
            self._stage = None

    def fitting(self, shape: Any, build: Callable[[], Fitting]) -> Fitting:
        """A struct that points into this episode, as `build` makes it. While the episode's arrays
        and the `shape` stay the same, the last one is put back as it was built."""
        stage = self._stage
        if stage is None:
            return build()
        if stage.fitting is None or stage.fitting[0] != shape:
            built = build()
            stage.fitting = shape, built, Blank(built, beside=stage.blank)
        else:
            stage.fitting[2].restore()
        return stage.fitting[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stage": None}  # it holds addresses; a copy builds anew


def _started(episode: Episode, instance: Instance[Problem], spec: EpisodeSpec) -> Episode:
    start_clock(episode.clock, instance.seed)
    set_local_arms(episode.observable, instance.local)
    start_arms(episode.arms, instance)
    if spec.has_traffic:
        start_routes(episode.channel.routes, instance)
    if instance.problem.uptime is not None:
        start_links(episode.channel.routes, instance.seed)
    if episode.has_payoff:
        try:
            start_payoff(episode.payoff, instance)
            show(episode)
        except Exception as error:
            blame_payoff(error, [episode.payoff])
            raise
    start_distortion(episode.distortion, instance, episode.arms.means)
    return episode


def _new_episode(spec: EpisodeSpec, reward_mode: RewardMode) -> Episode:
    problem = spec.problem
    clock = new_clock(problem)
    knowledge = new_knowledge(
        problem.n_agents,
        problem.n_arms,
        is_common=spec.all_know_the_same,
        by_sender=spec.by_sender,
        is_bounded=not problem.gaussian_sd,
    )
    observable = new_observable(
        knowledge,
        clock.shown_slot,
        clock.active,
        problem.n_local,
        counts_unshared=spec.counts_unshared,
        has_inboxes=spec.has_inboxes,
        has_payoff=problem.payoff is not None,
        n_features=problem.n_features,
        has_signal=problem.has_signal,
    )
    blame = Blame(spec.comm_specs, clock)
    distortion = new_distortion(problem)
    channel = new_channel(spec, knowledge, clock.presence, blame)
    protocols = new_protocols(spec, channel, observable)
    metric_names = tuple(metrics_of(problem.payoff))
    actions = np.full(problem.n_agents, -1, dtype=np.int64)
    episode = (DispatchingEpisode if spec.needs_dispatcher else Episode)(
        clock=clock,
        arms=new_arms(problem, observable.local),
        observable=observable,
        rewards=new_rewards(problem, reward_mode, actions),
        answers=new_answers(problem.n_agents, problem.n_arms, problem.has_answers),
        distortion=distortion,
        protocols=protocols,
        channel=channel,
        has_hooks=spec.has_hooks,
        plans=new_plans(problem.n_agents),
        next_feedback=NEVER,
        actions=actions,
        credited=actions,
        send_choices=np.zeros((problem.n_agents, spec.most_send_choices), dtype=np.int64),
        highest_choices=frozen(np.array([own.n_symbols or 1 for own in spec.comm_specs], np.int64)),
        pulls=np.zeros((problem.n_agents, problem.n_arms), dtype=np.int64),
        agent_regret=np.zeros(problem.n_agents),
        earned=np.zeros(problem.n_agents),
        totals=np.zeros(len(metric_names)),
        metric_names=metric_names,
    )
    if problem.feedback_delay:
        episode.has_late_feedback = True
        episode.late_feedback = new_late_feedback(problem)
    if problem.payoff is not None:
        parts = clock, episode.arms, observable, episode.rewards, episode.actions, episode.totals
        episode.has_payoff = True
        episode.payoff = new_payoff(problem, *parts)
        if hasattr(problem.payoff, "redirect") and getattr(
            problem.payoff, "hides_redirects", False
        ):
            episode.credited = episode.payoff.intended
    if isinstance(episode, DispatchingEpisode):
        outbox = new_outbox(spec, channel, observable, distortion, blame)
        episode.dispatcher = new_dispatcher(
            spec, protocols, outbox, episode.send_choices, episode.plans
        )
    return episode
