"""The Gymnasium vector form: a row for each agent of each copy, stepped in one compiled call."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fccma2b_env.engine.episode import Stats
from fccma2b_env.envs import kernels
from fccma2b_env.envs.actions import agent_name
from fccma2b_env.envs.base import METADATA, BaseEnv, set_once
from fccma2b_env.envs.observations import flat_size
from fccma2b_env.policy.contract import invalid_arm
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import checked_seed, run_seeds


class VectorBandit(VectorEnv[Any, Any, Any]):
    """Row `copy * n_agents + agent` is one agent. All copies end in the same step."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    problem: Problem = set_once()
    n_copies: int = set_once()
    num_envs: int = set_once()

    def __init__(self, n_copies: int, problem: Problem | str | None = None, **options: Any) -> None:
        self._copies: list[BaseEnv] = []  # Gymnasium 1.2 closes even a form that was refused
        self.n_copies = checks.whole("n_copies", n_copies, 1)
        first = BaseEnv(problem, **options)
        first._require_room(first.by_sender, self.n_copies)
        self._copies = [copy.copy(first) for _ in range(self.n_copies)]
        self.problem, self.render_mode = first.problem, first.render_mode
        self.num_envs = self.n_copies * self.problem.n_agents
        self.single_observation_space = first._new_observation_space()
        self.single_action_space = spaces.Discrete(self.problem.n_arms)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._is_flat = first.observation_mode == "flat"
        self._width = flat_size(self.problem, first.by_sender) * self._is_flat
        self._link([])

    def _link(self, tables: list[kernels.Table]) -> None:
        self._tables = tables
        self._addresses = np.array([table.address for table in tables], dtype=np.int64)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link(self._tables)

    @property
    def instances(self) -> list[Instance]:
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
        self._link(
            [env._begin(env._next_instance(s)) for env, s in zip(self._copies, seeds, strict=True)]
        )
        active = np.concatenate([table.episode.clock.active for table in self._tables])
        return self._observe_all(), self._infos(active)

    def step(
        self, actions: Any
    ) -> tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        first = self._copies[0]
        table = first._started()[1]
        rewards, ending = np.zeros(self.num_envs), (False, False)
        if first._is_running:
            observations, infos = self._play_slot(self._checked(actions), rewards)
            if table.episode.clock.slot > first._last_slot:
                for env, ended in zip(self._copies, self._tables, strict=True):
                    ending = env._ending(ended)
        else:
            observations, infos = self.reset()
        terminated, truncated = (np.full(self.num_envs, flag) for flag in ending)
        return observations, rewards, terminated, truncated, infos

    def _checked(self, actions: Any) -> NDArray[np.int64]:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be {self.num_envs} integers, one for each agent of each copy; "
                f"got {actions.dtype} of shape {actions.shape}."
            )
        return actions.astype(np.int64)

    def _play_slot(
        self, actions: NDArray[np.int64], rewards: NDArray[np.float64]
    ) -> tuple[Any, Any]:
        shape, first = (self.n_copies, self.problem.n_agents), self._tables[0]
        flat, active = np.empty((*shape, self._width), np.float32), np.empty(shape, np.bool_)
        row = kernels.step_copies(
            first, self._addresses, actions.reshape(shape), flat, rewards.reshape(shape), active
        )
        if row != kernels.ALL_VALID:
            who = f"{agent_name(row % shape[1])} of copy {row // shape[1]} (row {row})"
            raise invalid_arm(who, actions[row], self.problem.n_arms, first.episode.clock.slot)
        observations = flat.reshape(self.num_envs, -1) if self._is_flat else self._observe_all()
        return observations, self._infos(active.ravel())

    def _observe_all(self) -> Any:
        by_copy = [self._copies[0]._observe_all(table) for table in self._tables]
        if self._is_flat:
            return np.concatenate(by_copy)
        return {
            part: np.stack([row[part] for rows in by_copy for row in rows])
            for part in by_copy[0][0]
        }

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
