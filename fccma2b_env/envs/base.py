"""What the forms of the environment share: options, seeding, totals and rendering."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.episode import Episode, Stats, payoff_of, stats_of
from fccma2b_env.engine.memory import require_room
from fccma2b_env.engine.observation import ObservationSpec
from fccma2b_env.engine.payoff import blame_payoff
from fccma2b_env.engine.rewards import REWARD_MODES, RewardMode
from fccma2b_env.engine.simulator import Simulator, Spares
from fccma2b_env.engine.spec import (
    ACTION_MODES,
    CommSpec,
    EpisodeSpec,
    agent_name,
    channel_refusal,
    default_comm_spec,
    may_dispatch,
    symbols_of,
)
from fccma2b_env.engine.stepping import write_states
from fccma2b_env.envs import spaces
from fccma2b_env.envs.rendering import FRAMES_PER_SECOND, RENDER_MODES, Renderer
from fccma2b_env.jit.fields import Ints
from fccma2b_env.jit.structs import checked_stamp, stamped
from fccma2b_env.players.player import Player
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import episode_seed
from fccma2b_env.problem.settings import SETTINGS
from fccma2b_env.problem.tasks import options_of


def new_metadata(**more: Any) -> dict[str, Any]:
    """Libraries write in it, so each class and each environment has its own."""
    modes = list(RENDER_MODES)
    return {"name": "fccma2b_v0", "render_modes": modes, "render_fps": FRAMES_PER_SECOND, **more}


class _SetOnce:
    """An attribute from which buffers are sized, so that it must not change."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, env: Any, value: Any) -> None:
        if self.name in vars(env):
            raise AttributeError(f"{self.name} cannot be changed. Build a new environment.")
        vars(env)[self.name] = value


def set_once() -> Any:
    return _SetOnce()


def refuse_settings_in(options: object) -> None:
    """Libraries pass reset options of their own, so only those that look like ours are named."""
    if isinstance(options, Mapping) and (
        named := [name for name in options if name in SETTINGS or name in _KEYWORDS]
    ):
        raise ValueError(
            f"reset cannot take the option {', '.join(named)}. Settings are fixed when an "
            "environment is built, so build another, or let vary draw them for each episode."
        )


class BaseEnv:
    """One problem, played one episode at a time.

    Args:
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        observation_mode: "flat" for one float32 Box, "arms" for one with a row for each arm, or
            "dict" for exact values.
        reward_mode: "masked" (what is not observed stays hidden until the last step), "earned",
            "observed" (0 for external pulls), "team" (shared equally) or "regret" (minus the gap).
        action_mode: "arm"; "broadcast" or "address", to also choose when to share; or "signal", to
            also send one of `n_symbols` symbols. By default "arm", or what a task's name brings.
        running_totals: If false, counts and means cover only what is new since the last decision.
            By default true, or what a task's name brings.
        common_reward: Pay every agent the mean of all agents' rewards, with message costs.
        by_sender: Add each sender's counts and means to the observation.
        regret_in_infos: Add each agent's `regret` so far to its infos.
        max_cycles: Truncate after this many slots, if that is before the horizon.
        render_mode: None, "ansi", "rgb_array" or "human".
    """

    metadata = new_metadata()

    problem: Problem = set_once()
    observation_mode: str = set_once()
    reward_mode: str = set_once()
    action_mode: str = set_once()
    running_totals: bool = set_once()
    common_reward: bool = set_once()
    by_sender: bool = set_once()

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        observation_mode: str = "flat",
        reward_mode: str = "masked",
        action_mode: str | None = None,
        n_symbols: int | None = None,
        running_totals: bool | None = None,
        common_reward: bool = False,
        by_sender: bool = False,
        regret_in_infos: bool = False,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if settings.keys() & {"teammates", "learner"}:
            raise TypeError(
                "In this form you play every agent. For one learner among teammates, use the "
                'Gymnasium form: gymnasium.make("fccma2b/FCCMA2B-v0", teammates=...), or '
                "gymnasium.make_vec for many copies."
            )
        if unknown := settings.keys() - SETTINGS:
            raise TypeError(checks.unknown("keyword", min(unknown), [*SETTINGS, *_KEYWORDS]))
        if action_mode is None:
            action_mode = options_of(problem).action_mode
        if running_totals is None:
            running_totals = options_of(problem).running_totals
        if (
            n_symbols is not None
            and settings.get("channel", as_problem(problem).channel) == "symbols"
        ):
            settings["n_symbols"] = n_symbols
        elif n_symbols is not None and action_mode != "signal":
            raise ValueError('n_symbols needs action_mode="signal" or channel="symbols".')
        self.problem = problem = as_problem(problem, **settings)
        self.observation_mode = observation_mode
        self.reward_mode = checks.choice("reward_mode", reward_mode, REWARD_MODES)
        if reward_mode == "observed" and any(each.feedback_delay for each in problem.alternatives):
            raise ValueError(
                'reward_mode="observed" would show a reward before its feedback_delay is over. '
                'Use "masked", or "earned" to show it anyway.'
            )
        self.action_mode = checks.choice("action_mode", action_mode, ACTION_MODES)
        n_symbols = symbols_of(problem, action_mode, n_symbols)
        if refusal := channel_refusal(problem, action_mode, n_symbols):
            raise ValueError(refusal)
        self.running_totals = checks.flag("running_totals", running_totals)
        self.common_reward = checks.flag("common_reward", common_reward)
        self.render_mode = (
            None if render_mode is None else checks.choice("render_mode", render_mode, RENDER_MODES)
        )
        self.by_sender = checks.flag("by_sender", by_sender)
        self.max_cycles = max_cycles
        self.regret_in_infos = checks.flag("regret_in_infos", regret_in_infos)
        self.metadata = copy.deepcopy(self.metadata)
        self.last_episode: Stats | None = None

        self._names = tuple(map(agent_name, range(problem.n_agents)))
        unshared = CommSpec("", action_mode).chooses_to_share
        self._of_actions: dict[str, Any] = {"unshared": unshared, "n_symbols": n_symbols}
        self._spec = ObservationSpec(
            problem, observation_mode, by_sender=by_sender, **self._of_actions
        )
        self._may_dispatch = may_dispatch(problem)
        self._last_plain_episode_spec: EpisodeSpec | None = None
        self._require_room()
        self._simulator: Simulator | None = None
        self._spares = Spares()
        self._renderer: Renderer | None = None
        self._last_seed: int | None = None
        self._n_starts = 0
        self._is_running = False

    def _default_comm_spec(self, problem: Problem) -> CommSpec:
        return default_comm_spec(
            problem, self.action_mode, self._spec.n_symbols, self.running_totals
        )

    def _plain_episode_spec(self, problem: Problem) -> EpisodeSpec:
        """Of an episode whose agents declare nothing."""
        if (
            self._last_plain_episode_spec is None
            or self._last_plain_episode_spec.problem is not problem
        ):
            comm_specs = (self._default_comm_spec(problem),) * problem.n_agents
            self._last_plain_episode_spec = EpisodeSpec(
                problem, comm_specs, self.by_sender, self._may_dispatch
            )
        return self._last_plain_episode_spec

    def _require_room(self, episode_spec: EpisodeSpec | None = None, copies: int = 1) -> None:
        episode_spec = episode_spec or self._plain_episode_spec(self.problem.alternatives[0])
        # A single environment also keeps its spaces' bounds.
        numbers = self._spec.size * (2 if copies == 1 else 1)
        require_room(episode_spec, copies=copies, numbers_per_agent=numbers)

    @property
    def max_cycles(self) -> int | None:
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int | None) -> None:
        self._max_cycles = None if value is None else checks.whole("max_cycles", value, 1)
        self._last_slot = min(self.problem.horizon, self._max_cycles or self.problem.horizon)

    def _started(self) -> Simulator:
        if self._simulator is None:
            raise RuntimeError("No episode has started. Call reset() first.")
        return self._simulator

    def _running_episode(self) -> Episode:
        episode = self._started().episode
        if not self._is_running:
            raise RuntimeError("The episode has ended. Call reset() before the next step().")
        return episode

    @property
    def instance(self) -> Instance[Problem]:
        """The ground truth of this episode."""
        return self._started().instance

    def stats(self) -> Stats:
        """This episode's totals so far."""
        return stats_of(self._started().episode, self.instance.problem)

    def _next_instance(self, seed: int | None) -> Instance[Problem]:
        self._last_seed = episode_seed(seed, self._last_seed)
        return self.problem.instance(self._last_seed)

    def _start(
        self, instance: Instance[Problem], episode_spec: EpisodeSpec | None = None
    ) -> Episode:
        simulator = self._simulator or Simulator(
            RewardMode(self.reward_mode, self.common_reward), self._spares
        )
        self._is_running = False
        episode = simulator.start(
            instance, episode_spec or self._plain_episode_spec(instance.problem)
        )
        self._simulator = simulator
        self._n_starts = self._n_starts + 1
        self._is_running = True
        self._first_slot = 1
        return episode

    @property
    def _has_stepped(self) -> bool:
        return self._started().episode.clock.slot > self._first_slot

    def _play(self, advance: Any, *arguments: Any) -> Any:
        """Call the engine. An error in it leaves half a slot, from which nothing can go on."""
        try:
            return advance(*arguments)
        except BaseException as error:
            self._is_running = False
            blame_payoff(error, [payoff_of(self._started().episode)])
            raise

    def _comm_spec_here(self, player: Player) -> CommSpec:
        own = player.comm_spec
        here = self._default_comm_spec(player.problem)
        names = ["running_totals"] + (
            [] if own.action_mode == "arm" else ["action_mode", "n_symbols"]
        )
        for name in names:
            if getattr(own, name) != getattr(here, name):
                raise ValueError(
                    f"{player.backend.policy_name} has {name}={getattr(own, name)!r}. "
                    "Build the environment with that too."
                )
        if not player.declares_sharing:
            return here
        return own._replace(action_mode=here.action_mode, n_symbols=here.n_symbols)

    def _admit(self, players: Sequence[Player]) -> None:
        """Let the agents of `make_agents` communicate as their policies declare."""
        by_sender = self.by_sender or any(player.reads_senders for player in players)
        comm_specs = tuple(map(self._comm_spec_here, players))
        episode_spec = EpisodeSpec(self.instance.problem, comm_specs, by_sender, self._may_dispatch)
        if episode_spec.has_hooks or episode_spec != self._started().spec:
            self._refuse_if_stepped()
            episode = self._start(self.instance, episode_spec)
            for player in players:
                player.join(episode)
            self._after_start(episode)

    def _refuse_if_stepped(self) -> None:
        if self._has_stepped:
            raise RuntimeError(
                "How agents communicate cannot change in mid-episode. With a policy that declares "
                "sharing, call make_agents once, between reset() and the first step()."
            )

    def _after_start(self, episode: Episode) -> None:
        """Move on to where this form stands after a reset."""

    def _corrected(self, observation: Any) -> Any:
        """What an agent of `make_agents` should decide on, given what the user passed."""
        return observation

    @cached_property
    def _state_spec(self) -> ObservationSpec:
        return ObservationSpec(self.problem, "flat", **self._of_actions)

    @cached_property
    def _n_true_means(self) -> int:
        return spaces.n_true_means(self.problem)

    def _states(self, first: Episode, addresses: Ints) -> NDArray[np.float32]:
        """A row for each of some episodes."""
        spec = self._state_spec
        n_means = self._n_true_means
        out = np.empty((len(addresses), n_means + self.problem.n_agents * spec.size), np.float32)
        write_states(first, addresses, spec.flat_form, n_means, out)
        return out

    def _state_now(self) -> NDArray[np.float32]:
        episode = self._started().episode
        return self._states(episode, np.array([episode.address]))[0]

    def _info(self, episode: Episode, agent: int) -> dict[str, Any]:
        regret = {"regret": float(episode.agent_regret[agent])} if self.regret_in_infos else {}
        return {"active": bool(episode.clock.active[agent]), **regret}

    def _ending(self, episode: Episode) -> tuple[bool, bool]:
        """Whether the episode is now terminated and truncated; if either, its totals are kept."""
        slot = episode.clock.slot
        if slot <= self._last_slot:
            return False, False
        self._is_running, self.last_episode = False, self.stats()
        return slot > self.problem.horizon, slot <= self.problem.horizon

    def _show_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()

    def render(self, *_: Any) -> Any:  # RLlib passes an argument
        """Text for "ansi", an image for "rgb_array", and a window for "human"."""
        if self.render_mode is None:
            return None
        self._renderer = self._renderer or Renderer(self.render_mode, tuple(self.problem.vary))
        return self._renderer.render(self._started())

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def __getstate__(self) -> dict[str, Any]:
        # Libraries clone one environment into many, which must not all play the same episodes.
        last_seed = self._last_seed if self._is_running and self._has_stepped else None
        return stamped(vars(self) | {"_renderer": None, "_last_seed": last_seed})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(checked_stamp(state))


_KEYWORDS = list(inspect.signature(BaseEnv).parameters)[:-1]
