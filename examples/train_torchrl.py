"""Train multi-agent PPO with TorchRL: one shared actor, and a critic that sees `state()`.

pip install ".[train]"
python examples/train_torchrl.py        # --short only checks that everything runs
"""

import argparse
import time

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss

import fccma2b_env
from fccma2b_env.policy import Context

parser = argparse.ArgumentParser(description="Train multi-agent PPO with TorchRL, and score it.")
parser.add_argument("--short", action="store_true", help="train on a single batch of episodes")
parser.add_argument("--seed", type=int, default=0, help="the seed of the training")
parser.add_argument("--reward-mode", default="masked")
args = parser.parse_args()
batches, episodes, runs = (1, 2, 10) if args.short else (50, 8, 500)
torch.set_num_threads(1)  # the networks are too small to gain from more
torch.manual_seed(args.seed)

# Means and local arms are drawn anew for each episode, so no best arm can be memorised.
problem = fccma2b_env.Problem(n_arms=5, arms_per_agent=2, periods=[1, 2, 3], delay=2, horizon=200)
env = fccma2b_env.parallel_env(problem, reward_mode=args.reward_mode)
env = PettingZooWrapper(env, return_state=True, seed=args.seed)

# TorchRL stacks agent_0, agent_1, ... in one group, "agent".
network = MLP(env.observation_spec["agent", "observation"].shape[-1], problem.n_arms, 2, 64)
actor = ProbabilisticActor(
    TensorDictModule(network, [("agent", "observation")], [("agent", "logits")]),
    in_keys={"logits": ("agent", "logits")},
    out_keys=[("agent", "action")],
    distribution_class=torch.distributions.Categorical,
    return_log_prob=True,
)
values = MLP(env.observation_spec["state"].shape[-1], (problem.n_agents, 1), 2, 64)
critic = TensorDictModule(values, ["state"], [("agent", "state_value")])
loss = ClipPPOLoss(actor, critic, entropy_coeff=0.01)
per_agent = ("action", "reward", "done", "terminated", "advantage", "value_target")
loss.set_keys(value=("agent", "state_value"), **{key: ("agent", key) for key in per_agent})
loss.make_value_estimator(gamma=0.9, lmbda=0.3)  # rewards are noisy, so lean on the critic
optimizer = torch.optim.Adam(loss.parameters(), lr=2e-3)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, batches)

started = time.perf_counter()
for _ in range(batches):
    with torch.no_grad():
        batch = env.rollout(episodes * problem.horizon, actor, break_when_any_done=False)
        loss.value_estimator(batch)
    # A sleeping agent's action is ignored, so it gets neither credit nor blame.
    batch["agent", "advantage"] *= batch["agent", "info", "active"].unsqueeze(-1)
    for _ in range(4):
        for rows in torch.randperm(len(batch)).split(200):
            terms = loss(batch[rows])
            optimizer.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
            optimizer.step()
    schedule.step()
print(f"Trained on {batches * episodes:,} episodes in {time.perf_counter() - started:.0f} s.")


class Learned:
    """One agent of one episode. It samples from the network with its own generator."""

    observation_mode = "flat"

    def __init__(self, context: Context) -> None:
        self.rng = context.rng

    @torch.no_grad()
    def act(self, observation: NDArray[np.float32]) -> int:
        logits = network(torch.tensor(observation)).numpy()
        return int(np.argmax(logits + self.rng.gumbel(size=problem.n_arms)))


row = fccma2b_env.evaluate(Learned, problem, runs=runs).summary().iloc[0]
interval = f"{row.regret_safe_low:.1f} to {row.regret_safe_high:.1f}"
print(f"Mean regret on {runs} unseen episodes: {row.regret_mean:.1f} (safely {interval})")
for rival in ("local-first", "thompson", "aae-lcb"):
    print(fccma2b_env.compare(Learned, rival, problem, max_runs=runs))
