"""The two forms of an observation, and their spaces."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fccma2b_env.engine.episode import new_episode
from fccma2b_env.envs.kernels import N_SCALARS, Table, write_flat
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

OBSERVATION_MODES = ("flat", "dict")


def _most_observations(problem: Problem) -> int:
    return problem.n_agents * problem.horizon


def flat_size(problem: Problem, by_sender: bool) -> int:
    return (3 + 2 * problem.n_agents * by_sender) * problem.n_arms + N_SCALARS


def observation_space(problem: Problem, mode: str, by_sender: bool) -> spaces.Space[Any]:
    if mode == "flat":
        return spaces.Box(0, 1, (flat_size(problem, by_sender),), np.float32)
    arms, most = (problem.n_arms,), _most_observations(problem)
    parts: list[tuple[str, spaces.Space[Any]]] = [
        ("counts", spaces.Box(0, most, arms, np.int64)),
        ("means", spaces.Box(0, 1, arms, np.float64)),
        ("local", spaces.Box(0, 1, arms, np.int8)),
        ("active", spaces.Box(0, 1, (1,), np.int8)),
        ("slot", spaces.Box(1, problem.horizon + 1, (1,), np.int64)),
        ("last_arm", spaces.Box(-1, problem.n_arms - 1, (1,), np.int64)),
        ("last_reward", spaces.Box(0, 1, (1,), np.float64)),
        ("last_observed", spaces.Box(0, 1, (1,), np.int8)),
    ]
    if by_sender:
        shape = (problem.n_agents, *arms)
        parts.append(("sender_counts", spaces.Box(0, problem.horizon, shape, np.int64)))
        parts.append(("sender_means", spaces.Box(0, 1, shape, np.float64)))
    return spaces.Dict(parts)  # given as pairs, the parts keep their order


def new_table(
    instance: Instance, by_sender: bool, *, is_flat: bool = False, reward_mode: int = 0
) -> Table:
    episode = new_episode(instance, by_sender)
    return Table(
        episode=episode,
        reward_mode=reward_mode,
        rewards=np.zeros(instance.problem.n_agents),
        is_flat=is_flat,
        count_scale=1 / math.log(1 + _most_observations(instance.problem)),
        scaled_counts=np.zeros(episode.knowledge.counts.shape, dtype=np.float32),
        counts_scaled=np.zeros(episode.knowledge.counts.shape, dtype=np.int64),
    )


def flat_observations(
    table: Table, first_agent: int, count: int, by_sender: bool
) -> NDArray[np.float32]:
    """Fresh flat observations of some consecutive agents, one in each row."""
    n_agents, n_arms = table.episode.local.shape
    own_size = 3 * n_arms + N_SCALARS
    size = own_size + 2 * n_arms * n_agents * table.episode.knowledge.by_sender
    out = np.empty((count, size), dtype=np.float32)
    write_flat(table, first_agent, out)
    return out if by_sender else out[:, :own_size]


def observe(table: Table, agent: int, mode: str, by_sender: bool) -> Any:
    """One agent's observation. Nothing in it changes later."""
    if mode == "flat":
        return flat_observations(table, agent, 1, by_sender)[0]
    episode = table.episode
    knowledge, own = episode.knowledge, slice(agent, agent + 1)
    row = 0 if knowledge.is_common else agent
    observation = {
        "counts": knowledge.counts[row].copy(),
        "means": knowledge.means[row].copy(),
        "local": episode.local[agent].astype(np.int8),
        "active": episode.clock.active[own].astype(np.int8),
        "slot": np.array([episode.clock.slot], dtype=np.int64),
        "last_arm": episode.last_pulls.arms[own].copy(),
        "last_reward": episode.last_pulls.rewards[own].copy(),
        "last_observed": episode.last_pulls.observed[own].astype(np.int8),
    }
    if by_sender:
        observation["sender_counts"] = knowledge.sender_counts[row].copy()
        observation["sender_means"] = knowledge.sender_means[row].copy()
    return observation
