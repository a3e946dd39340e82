"""Real trainers on the environment. Ray is never started: its start-up contacts other hosts."""

import runpy
import sys
from pathlib import Path

import gymnasium
import pytest

import fccma2b_env
from fccma2b_env import with_sharing

pytestmark = [
    pytest.mark.trainers,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested"),
]

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBLEM = {"n_arms": 5, "arms_per_agent": 2, "periods": [1, 2, 3], "delay": 2, "horizon": 12}
DECISIONS = [200, 100, 66]  # of each agent, in a whole episode of the examples


@pytest.fixture
def run_example(monkeypatch):
    def run_here(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_here


@pytest.fixture
def first_weights(monkeypatch):
    """A copy of each parameter from when an optimizer was given it."""
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    copies, add_group = {}, torch.optim.Optimizer.add_param_group

    def record(optimizer, group):
        add_group(optimizer, group)
        copies.update({weights: weights.detach().clone() for weights in group["params"]})

    monkeypatch.setattr(torch.optim.Optimizer, "add_param_group", record)
    return copies


def assert_trained(network, first_weights):
    for weights in network.parameters():
        assert weights.isfinite().all()
        assert not weights.equal(first_weights[weights])


def assert_scored(output, example):
    again = fccma2b_env.evaluate(example["Learned"], example["problem"], runs=example["runs"])
    assert f"unseen episodes: {again.regret.mean():.1f} (safely" in output
    assert output.count("On mean regret") == 3


def test_sb3_example(run_example, first_weights, capsys):
    pytest.importorskip("stable_baselines3")
    pytest.importorskip("supersuit")
    example = run_example("train_sb3.py", "--short")
    assert_trained(example["network"], first_weights)
    copies = [copy.par_env for copy in example["env"].venv.vec_envs]
    assert all(copy.last_episode.pulls.sum(axis=1).tolist() == DECISIONS for copy in copies)
    assert len({copy.instance.seed for copy in copies}) == len(copies)
    assert_scored(capsys.readouterr().out, example)

    # What is scored must be the policy that was trained.
    policy = example["model"].policy
    seen, _ = policy.obs_to_tensor(example["env"].reset())
    expected = policy.get_distribution(seen).distribution.probs
    assert example["network"](seen).softmax(-1).allclose(expected)


def test_sb3_trains_on_the_gymnasium_form(first_weights):
    sb3 = pytest.importorskip("stable_baselines3")
    env = gymnasium.make("fccma2b/FCCMA2B-v0", learner=1, **PROBLEM)
    model = sb3.PPO("MlpPolicy", env, n_steps=24, batch_size=12, seed=0, device="cpu").learn(24)
    assert_trained(model.policy, first_weights)
    assert [episode["l"] for episode in model.ep_info_buffer] == [6, 6, 6, 6]


def test_supersuits_copies_of_a_reset_environment_differ_and_can_skip_frames():
    supersuit = pytest.importorskip("supersuit")
    bandit = fccma2b_env.parallel_env(**PROBLEM)
    bandit.reset(seed=0)
    env = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(bandit), 4)
    env.reset()
    assert len({copy.par_env.instance.seed for copy in env.vec_envs}) == 4
    skipping = supersuit.frame_skip_v0(bandit, (2, 3))
    skipping.reset(seed=0)
    skipping.step(dict.fromkeys(bandit.agents, 0))
    assert bandit.stats().pulls[0].sum() in (2, 3)


@pytest.mark.parametrize("mode", ["broadcast", "address"])
def test_sb3_takes_the_action_modes(first_weights, mode):
    sb3, supersuit = pytest.importorskip("stable_baselines3"), pytest.importorskip("supersuit")
    options = PROBLEM | {"action_mode": mode, "message_cost": 0.01}
    single = gymnasium.make(
        "fccma2b/FCCMA2B-v0", teammates=with_sharing("aae-lcb", "none"), **options
    )
    rows = supersuit.pettingzoo_env_to_vec_env_v1(fccma2b_env.parallel_env(**options))
    rows = supersuit.concat_vec_envs_v1(rows, 1, base_class="stable_baselines3")
    for env, bandit in ((single, single.unwrapped), (rows, rows.venv.vec_envs[0].par_env)):
        sb3.common.utils.set_random_seed(0)
        model = sb3.PPO("MlpPolicy", env, n_steps=24, batch_size=12, device="cpu").learn(24)
        assert_trained(model.policy, first_weights)
        assert 0 < bandit.last_episode.messages < 2 * (12 + 6 + 4)


@pytest.mark.parametrize("mode", ["broadcast", "address"])
@pytest.mark.parametrize("form", ["parallel_env", "env"])
def test_torchrl_takes_the_action_modes(form, mode):
    envs = pytest.importorskip("torchrl.envs")
    bandit = getattr(fccma2b_env, form)(action_mode=mode, **PROBLEM)
    env = envs.PettingZooWrapper(bandit, use_mask=form == "env", seed=0)
    envs.check_env_specs(env)
    assert env.rollout(100)["next", "terminated"][-1]
    assert 0 < bandit.last_episode.messages < 2 * (12 + 6 + 4)


def test_torchrl_example(run_example, first_weights, capsys):
    pytest.importorskip("torchrl")
    example = run_example("train_torchrl.py", "--short")
    assert_trained(example["network"], first_weights)
    assert_trained(example["values"], first_weights)
    batch = example["batch"]
    assert batch["next", "terminated"].flatten().nonzero().flatten().tolist() == [199, 399]
    assert batch["agent", "advantage"][:200].count_nonzero(0).flatten().tolist() == DECISIONS
    assert_scored(capsys.readouterr().out, example)


@pytest.mark.parametrize(("form", "steps"), [("parallel_env", 12), ("env", 12 + 6 + 4)])
def test_torchrl_wraps_both_forms(form, steps):
    envs = pytest.importorskip("torchrl.envs")
    # One arm that always pays 1: each agent's return is its number of decisions.
    bandit = getattr(fccma2b_env, form)(means=[1.0], periods=[1, 2, 3], delay=2, horizon=12)
    env = envs.PettingZooWrapper(bandit, use_mask=form == "env", return_state=True, seed=0)
    envs.check_env_specs(env)
    outcomes = env.rollout(100)["next"]
    assert len(outcomes) == steps
    assert outcomes["terminated"][-1]
    returns = [outcomes[group, "reward"].sum(0).flatten().tolist() for group in env.group_map]
    assert [total for group in returns for total in group] == [12, 6, 4]


@pytest.mark.parametrize("task", ["signal-v0", "drift-v0"])
def test_mappo_example(run_example, first_weights, monkeypatch, tmp_path, task):
    monkeypatch.chdir(tmp_path)
    example = run_example("train_mappo.py", task, "--short")
    assert len(first_weights) > 10
    assert all(
        own.isfinite().all() and not own.equal(first) for own, first in first_weights.items()
    )
    result = fccma2b_env.evaluate(example["Mappo"](f"nets/{task}-0.pt"), task, runs=2)
    assert result.messages.all() and result.regret.all()


def test_rllib_wrapper_steps_without_ray(run_example):
    ray = pytest.importorskip("ray")
    pytest.importorskip("ray.rllib")
    example = run_example("rllib_wrapper.py")
    assert not ray.is_initialized()
    assert example["slots"] == 200
    assert example["terminated"]["__all__"]
    assert not example["truncated"]["__all__"]
    assert example["env"].observation_space.contains(example["observations"])
    assert example["bandit"].last_episode.pulls.sum(axis=1).tolist() == DECISIONS


def test_sb3s_monitor_logs_the_regret(tmp_path):
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    bandit = gymnasium.make("fccma2b/FCCMA2B-v0", regret_in_infos=True, **PROBLEM)
    env = monitor.Monitor(bandit, str(tmp_path), info_keywords=("regret",))
    env.reset(seed=0)
    for slot in range(12):
        env.step(slot % 5)
    env.close()
    logged = monitor.load_results(str(tmp_path))["regret"].tolist()
    assert (
        logged == pytest.approx([bandit.unwrapped.last_episode.agent_regret[0]]) and logged[0] > 0
    )
