"""JaxMARL's own wrappers on the JAX form."""

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.trainers]
jax = pytest.importorskip("jax")
wrappers = pytest.importorskip("jaxmarl.wrappers.baselines")

from fccma2b_env.jax import make  # noqa: E402

KEY = jax.random.key(0)


def test_its_log_wrapper_and_rollout_manager_count_an_episodes_return():
    env = make(means=[1, 0], n_agents=2, horizon=3, reward_mode="regret")
    manager = wrappers.CTRolloutManager(wrappers.LogWrapper(env), batch_size=4)
    observations, states = manager.batch_reset(KEY)
    actions = {"agent_0": np.zeros(4, int), "agent_1": np.ones(4, int)}
    for _ in range(3):
        observations, states, rewards, dones, infos = manager.batch_step(KEY, states, actions)
    assert dones["__all__"].all() and rewards["__all__"].tolist() == [-1] * 4
    assert infos["returned_episode_returns"].tolist() == [[0, -3]] * 4
    assert infos["regret"].tolist() == [[0, 3]] * 4
    assert observations["agent_0"].shape == (4, manager.obs_size)
