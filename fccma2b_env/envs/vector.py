"""The Gymnasium vector form: a row for each agent of each copy, stepped in one compiled call."""

import copy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fccma2b_env.engine.episode import Stats
from fccma2b_env.engine.lineup import agent_name
from fccma2b_env.envs import kernels, spaces
from fccma2b_env.envs.base import BaseEnv, new_metadata, set_once, warn_of_settings_in
from fccma2b_env.play.actions import invalid_marked_action
from fccma2b_env.policy.contract import invalid_arm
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

    def __init__(self, n_copies: int, problem: Problem | str | None = None, **options: Any) -> None:
        self._copies: list[BaseEnv] = []  # Gymnasium 1.2 closes even a form that was refused
        self.n_copies = checks.whole("n_copies", n_copies, 1)
        first = BaseEnv(problem, **options)
        first._require_room(copies=self.n_copies)
        self._copies = [copy.copy(first) for _ in range(self.n_copies)]
        self.problem, self.render_mode, self._spec = first.problem, first.render_mode, first._spec
        self.metadata = copy.deepcopy(self.metadata)
        self.num_envs = self.n_copies * self.problem.n_agents
        self.single_observation_space = spaces.observation_space(self._spec)
        self.single_action_space = spaces.action_space(self.problem, first.action_mode)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._action_shape = (self.num_envs, *(self.single_action_space.shape or ()))
        self._link()

    def _link(self) -> None:
        """Note where the copies' episodes are. Call it whenever one may have been built anew."""
        self._episodes = [env._simulator.episode for env in self._copies if env._simulator]
        self._addresses = np.array([episode.address for episode in self._episodes], dtype=np.int64)
        # One call steps all copies as the same class, which is not so after an error half way.
        if len({type(episode) for episode in self._episodes}) > 1:
            self._copies[0]._is_running = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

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
        """Start all copies. Copy i plays run i of `evaluate` with this seed, or `seed[i]`."""
        warn_of_settings_in(options)
        if options and not np.all(options.get("reset_mask", True)):
            raise ValueError("reset_mask is not supported: all copies start and end together.")
        if seed is None:
            seeds: list[Any] = [None] * self.n_copies
        elif checks.is_listing(seed):
            seeds = [checked_seed(one) for one in seed]
            if len(seeds) != self.n_copies:
                raise ValueError(
                    f"seed needs one value per copy: {self.n_copies}; got {len(seeds)}."
                )
        else:
            seeds = run_seeds(seed, self.n_copies).tolist()
        if seed is not None:
            super().reset(seed=seeds[0] if checks.is_listing(seed) else checked_seed(seed))
        try:
            for env, own_seed in zip(self._copies, seeds, strict=True):
                env._start(env._next_instance(own_seed))
        except BaseException:
            self._copies[0]._is_running = False
            raise
        finally:
            self._link()
        active = np.concatenate([episode.clock.active for episode in self._episodes])
        return self._observe_all(), self._infos(active)

    def step(
        self, actions: Any
    ) -> tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        first = self._copies[0]
        clock = first._started().episode.clock
        rewards, ending = np.zeros(self.num_envs), (False, False)
        if first._is_running:
            observations, infos = self._play_slot(self._checked(actions), rewards)
            if clock.slot > first._last_slot:
                for env, episode in zip(self._copies, self._episodes, strict=True):
                    ending = env._ending(episode)
        else:
            observations, infos = self.reset()
        terminated, truncated = (np.full(self.num_envs, flag) for flag in ending)
        return observations, rewards, terminated, truncated, infos

    def _checked(self, given: Any) -> NDArray[np.int64]:
        actions, shape = np.asarray(given), self._action_shape
        # Among integers, NumPy would read True as arm 1.
        has_flag = isinstance(given, list | tuple) and {bool, np.bool_} & set(map(type, given))
        if actions.shape != shape or actions.dtype.kind not in "iu" or has_flag:
            raise ValueError(
                f"actions must be {'×'.join(map(str, shape))} integers, with one action for each "
                f"agent of each copy; got {'bool' if has_flag else actions.dtype} of shape "
                f"{actions.shape}."
            )
        return actions.astype(np.int64, order="C")

    def _play_slot(
        self, actions: NDArray[np.int64], rewards: NDArray[np.float64]
    ) -> tuple[Any, Any]:
        shape, spec = (self.n_copies, self.problem.n_agents), self._spec
        flat = np.empty((*shape, spec.flat_size * spec.is_flat), np.float32)
        active, first, episode = np.empty(shape, np.bool_), self._copies[0], self._episodes[0]
        arguments = (actions.reshape(*shape, -1), flat, rewards.reshape(shape), active)
        row = first._play(kernels.step_copies, episode, self._addresses, spec.flat_form, *arguments)
        if row != kernels.ALL_VALID:
            who = f"{agent_name(row % shape[1])} of copy {row // shape[1]} (row {row})"
            if first.action_mode != "arm":
                raise invalid_marked_action(who, actions[row], first.action_mode, episode)
            raise invalid_arm(who, actions[row], self.problem.n_arms, episode.clock.slot)
        observations = flat.reshape(self.num_envs, -1) if spec.is_flat else self._observe_all()
        return observations, self._infos(active.ravel())

    def _observe_all(self) -> Any:
        return self._spec.stacked([episode.outlook for episode in self._episodes])

    def _infos(self, active: NDArray[np.bool_]) -> dict[str, Any]:
        self._copies[0]._show_if_human()
        return {"active": active, "_active": np.ones(self.num_envs, dtype=np.bool_)}

    def render(self) -> Any:
        """One frame for each copy. The "human" window shows the first copy alone."""
        if self.render_mode in (None, "human"):
            return self._copies[0].render()
        return tuple(env.render() for env in self._copies)

    def close_extras(self, **_: Any) -> None:
        for env in self._copies:
            env.close()


def vector_env(n_copies: int, problem: Problem | str | None = None, **options: Any) -> VectorBandit:
    """A `gymnasium.vector.VectorEnv` with one row for each agent of each of `n_copies` copies.

    It takes the same further arguments as `parallel_env`. The step after an episode's last resets
    every copy, as is Gymnasium's default.
    """
    return VectorBandit(n_copies, problem, **options)
