"""The Gymnasium vector form: a row for each agent of each copy, stepped in one compiled call."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from fccma2b_env.engine.episode import Stats
from fccma2b_env.engine.rewards import still_owed
from fccma2b_env.engine.simulator import Spares
from fccma2b_env.envs import spaces
from fccma2b_env.envs.base import BaseEnv, new_metadata, refuse_settings_in, set_once
from fccma2b_env.players.batched import EpisodeBatch
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import checked_seed, run_seeds


class VectorBandit(VectorEnv[Any, Any, Any]):
    """Row `copy * n_agents + agent` is one agent. All copies end in the same step."""

    metadata = new_metadata(autoreset_mode=AutoresetMode.NEXT_STEP)

    problem: Problem = set_once()
    n_copies: int = set_once()
    num_envs: int = set_once()

    def __init__(
        self,
        n_copies: int,
        problem: Problem | str | None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self._copies: list[BaseEnv] = []  # Gymnasium 1.2 closes even a form that was refused
        self.n_copies = checks.whole("n_copies", n_copies, 1)
        first = BaseEnv(problem, **options)
        first._require_room(copies=self.n_copies)
        first._spares = Spares(room=32 + 3 * self.n_copies)  # one for all copies
        self._copies = [copy.copy(first) for _ in range(self.n_copies)]
        self.problem = first.problem
        self.render_mode = first.render_mode
        self._spec = first._spec
        self.metadata = copy.deepcopy(self.metadata)
        self.num_envs = self.n_copies * self.problem.n_agents
        self.single_observation_space = spaces.observation_space(self._spec)
        self.single_action_space = spaces.action_space(self._spec, first.action_mode)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata["autoreset_mode"] = _checked_autoreset(autoreset_mode)
        self._has_stepped = False  # since the user's last reset

    @cached_property
    def single_state_space(self) -> Box:
        return spaces.state_space(self._copies[0]._state_spec)

    @cached_property
    def state_space(self) -> Any:
        return batch_space(self.single_state_space, self.n_copies)

    def _link(self) -> None:
        """Note where the copies' episodes are. Call it whenever one may have been built anew."""
        episodes = [env._started().episode for env in self._copies]
        self._batch = EpisodeBatch(episodes, self._spec, self._copies[0].action_mode)
        # One call steps all copies as the same class, which is not so after an error half way.
        if len({type(episode) for episode in episodes}) > 1:
            self._copies[0]._is_running = False

    @property
    def instances(self) -> list[Instance[Problem]]:
        """Each copy's ground truth."""
        return [env.instance for env in self._copies]

    def stats(self) -> list[Stats]:
        """Each copy's totals so far."""
        return [env.stats() for env in self._copies]

    @property
    def last_episode(self) -> list[Stats] | None:
        """Each copy's totals at the end of its last whole episode."""
        return [env.last_episode for env in self._copies if env.last_episode] or None

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start all copies. Copy i plays run i of `evaluate` with this seed, or `seed[i]`.

        A copy whose seed is None goes on to its next episode.
        """
        refuse_settings_in(options)
        if options and not np.all(options.get("reset_mask", True)):
            raise ValueError("reset_mask is not supported: all copies start and end together.")
        if seed is None:
            seeds: list[Any] = [None] * self.n_copies
        elif checks.is_listing(seed):
            listed = checks.listing("seed", seed, "seeds")
            seeds = [None if one is None else checked_seed(one) for one in listed]
            if len(seeds) != self.n_copies:
                raise ValueError(
                    f"seed needs one value per copy: {self.n_copies}; got {len(seeds)}."
                )
        else:
            seeds = run_seeds(seed, self.n_copies).tolist()
        if seed is not None:
            super().reset(seed=seeds[0] if checks.is_listing(seed) else checked_seed(seed))
        if self.problem.vary:  # each copy then finds a stage that another has just left
            for env in self._copies:
                if env._simulator is not None:
                    env._simulator.leave()
        try:
            for env, own_seed in zip(self._copies, seeds, strict=True):
                env._start(env._next_instance(own_seed))
        except BaseException:
            self._copies[0]._is_running = False
            raise
        self._link()
        self._has_stepped = False
        return self._batch.observations(), self._infos()

    def step(
        self, actions: Any
    ) -> tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        first = self._copies[0]
        ending = (False, False)
        clock = first._started().episode.clock
        if not first._is_running:
            observations, infos = self.reset()
            rewards = np.zeros(self.num_envs)
        else:
            actions = self._batch.checked(actions)
            if isinstance(played := first._play(self._batch.step, actions), int):
                raise self._batch.invalid(actions, played)
            observations, rewards = played
            infos = self._infos()
            if clock.slot > first._last_slot:
                for env, episode in zip(self._copies, self._batch.episodes, strict=True):
                    ending = env._ending(episode)
                rewards += np.concatenate([still_owed(own.rewards) for own in self._batch.episodes])
                if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
                    observations, infos = self._reset_at_once(observations, infos)
        self._has_stepped = True
        terminated, truncated = (np.full(self.num_envs, flag) for flag in ending)
        return observations, rewards, terminated, truncated, infos

    def _reset_at_once(self, last: Any, last_infos: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        rows = np.fromiter(iterate(self.observation_space, last), object, self.num_envs)
        states = self.state().repeat(self.problem.n_agents, axis=0)  # infos go by row
        observations, infos = self.reset()
        finals = self._for_every_row(final_obs=rows, final_info=last_infos, final_state=states)
        return observations, infos | finals

    def _for_every_row(self, **infos: Any) -> dict[str, Any]:
        return infos | {f"_{name}": np.ones(self.num_envs, dtype=np.bool_) for name in infos}

    def _infos(self) -> dict[str, Any]:
        first = self._copies[0]
        active, regret = self._batch.standing()
        first._show_if_human()
        return self._for_every_row(
            active=active, **{"regret": regret} if first.regret_in_infos else {}
        )

    def state(self) -> NDArray[np.float32]:
        """For centralised critics: a row for each copy, as `parallel_env(...).state()` gives it."""
        self._copies[0]._started()
        return self._copies[0]._states(*self._batch.copies)

    def render(self) -> Any:
        """Frame i shows copy i. The "human" window shows the first copy alone.

        Gymnasium's video wrappers need an image for each row, so the images then repeat.
        """
        if self.render_mode in (None, "human"):
            return self._copies[0].render()
        frames = tuple(env.render() for env in self._copies)
        return frames * self.problem.n_agents if self.render_mode == "rgb_array" else frames

    def close_extras(self, **_: Any) -> None:
        for env in self._copies:
            env.close()

    def __getstate__(self) -> dict[str, Any]:
        # Its own resets are part of the play, so a copy that is taken between episodes goes on too.
        seeds = [env._last_seed for env in self._copies if self._has_stepped]
        return vars(self) | {"last seeds": seeds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for env, seed in zip(self._copies, vars(self).pop("last seeds"), strict=False):
            env._last_seed = seed


def _checked_autoreset(mode: object) -> AutoresetMode:
    modes = {"nextstep": AutoresetMode.NEXT_STEP, "samestep": AutoresetMode.SAME_STEP}
    name = "".join(filter(str.isalpha, str(getattr(mode, "value", mode)).lower()))
    if name not in modes:
        raise ValueError(f'autoreset_mode must be "NextStep" or "SameStep"; got {mode!r}.')
    return modes[name]


def vector_env(n_copies: int, problem: Problem | str | None = None, **options: Any) -> VectorBandit:
    """A `gymnasium.vector.VectorEnv` with one row for each agent of each of `n_copies` copies.

    It takes the same further arguments as `parallel_env`. The step after an episode's last resets
    every copy, as is Gymnasium's default. With `autoreset_mode="SameStep"` the last step does, and
    its infos hold `final_obs`, `final_info`, and in `final_state` each row's copy's `state()`.
    """
    return VectorBandit(n_copies, problem, **options)
