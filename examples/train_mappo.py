"""Multi-agent PPO (Yu et al., 2022): one recurrent actor for all agents, and a central critic.

python examples/train_mappo.py signal-v0 --seed 0     # --short only checks that everything runs
fccma2b score train_mappo:Mappo,weights=nets/{task}-{seed}.pt --task signal-v0 --seeds 0,1,2

Both networks treat the arms alike: the same layers read each arm's row, and arms meet only in a
mean and a maximum. The team is paid minus its mean regret and cost, which the actor never sees.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import fccma2b_env
from fccma2b_env.policy import BatchContext

OPTIONS: dict[str, dict[str, Any]] = {
    "talk-v0": {"action_mode": "broadcast"},
    "signal-v0": {"action_mode": "signal"},
    "drift-v0": {"running_totals": False},
}
COPIES = 16
SLOTS_PER_UPDATE = 50
EPOCHS = 2
DISCOUNT = 0.97
TRACE = 0.8
CLIP = 0.2
ENTROPY = 0.003
RATE = 4e-3
WIDTH = 32
MEMORY = 16
ACTIVE = 6  # the column of an arm's row that says whether the agent decides

torch.set_num_threads(1)


def with_other_arms(rows: Tensor) -> Tensor:
    """From [..., arm, feature], the mean and the maximum over the arms."""
    return torch.cat([rows.mean(-2, keepdim=True), rows.amax(-2, keepdim=True)], -1)


class Actor(nn.Module):
    """Each arm has a memory, which a gate renews at each of the agent's decisions."""

    def __init__(self, n_features: int, n_send_options: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(n_features, WIDTH), nn.ReLU())
        self.renew = nn.Linear(WIDTH, 2 * MEMORY)
        self.own = nn.Linear(WIDTH + MEMORY, WIDTH)
        self.others = nn.Linear(2 * (WIDTH + MEMORY), WIDTH)
        self.choose = nn.Linear(WIDTH, 1 + n_send_options)

    def forward(self, seen: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """From [slot, row, arm, feature]: each arm's logit, then those of what to send after it."""
        read = self.read(seen)
        gates, news = self.renew(read).chunk(2, -1)
        gates = (gates - 2).sigmoid() * seen[..., ACTIVE, None]
        memories = []
        for gate, new in zip(gates, news, strict=True):
            memories.append(memory := memory.lerp(new, gate))
        rows = torch.cat([read, torch.stack(memories)], -1)
        return 3 * self.choose((self.own(rows) + self.others(with_other_arms(rows))).relu()), memory


class Critic(nn.Module):
    """It sees each arm's true gap, and the mean of what the agents know of it."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(2 + n_features, WIDTH), nn.ReLU())
        self.judge = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, seen: Tensor, means: Tensor) -> Tensor:
        known = seen.unflatten(1, (COPIES, -1)).mean(2)
        truth = torch.stack([means, means.amax(-1, keepdim=True) - means], -1)
        return 5 * self.judge(with_other_arms(self.read(torch.cat([truth, known], -1))))[..., 0, 0]


def send_logits(logits: Tensor, arms: Tensor) -> Tensor:
    return logits.take_along_dim(arms[..., None, None], -2)[..., 0, 1:]


def draw(logits: Tensor, luck: Tensor) -> Tensor:
    """An arm and what to send, from uniform draws [row, arm + option]."""
    noise = -(-luck.clamp(1e-9, 1 - 1e-7).log()).log()
    n_arms = logits.shape[-2]
    arms = (logits[..., 0] + noise[:, :n_arms]).argmax(-1)
    return torch.stack([arms, (send_logits(logits, arms) + noise[:, n_arms:]).argmax(-1)], -1)


def log_chances(logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Of some actions, and the entropies."""
    arm = Categorical(logits=logits[..., 0], validate_args=False)
    send = Categorical(logits=send_logits(logits, actions[..., 0]), validate_args=False)
    chances = arm.log_prob(actions[..., 0]) + send.log_prob(actions[..., 1])
    return chances, arm.entropy() + send.entropy()


def for_the_environment(actions: Tensor, logits: Tensor) -> Any:
    has_one_option = logits.shape[-1] == 2
    return (actions[:, 0] if has_one_option else actions).numpy()


def advantages_of(rewards: Tensor, values: Tensor, is_over: bool) -> Tensor:
    """Generalised advantage estimation. `values` has one slot more than `rewards`."""
    following = torch.cat([values[1:-1], values[-1:] * (not is_over)])
    advantages = rewards + DISCOUNT * following - values[:-1]
    for slot in reversed(range(len(advantages) - 1)):
        advantages[slot] += DISCOUNT * TRACE * advantages[slot + 1]
    return advantages


def train(task: str, seed: int, updates: int) -> dict[str, Any]:
    torch.manual_seed(seed)
    options = OPTIONS.get(task, {})
    paid = {"reward_mode": "regret", "common_reward": True, "autoreset_mode": "SameStep"}
    env = fccma2b_env.vector_env(COPIES, task, observation_mode="arms", **paid, **options)
    n_arms, n_features = env.single_observation_space.shape
    n_agents = env.problem.n_agents
    n_options = int(getattr(env.single_action_space, "nvec", [1])[-1])
    actor = Actor(n_features, n_options)
    critic = Critic(n_features)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], RATE)
    seen = [torch.from_numpy(env.reset(seed=seed)[0])]
    memory = torch.zeros(env.num_envs, n_arms, MEMORY)

    for update in range(updates):  # every task's horizon is a multiple of SLOTS_PER_UPDATE
        seen = seen[-1:]
        first_memory = memory
        played = []
        means = [env.state()[:, :n_arms]]
        with torch.no_grad():
            for _ in range(SLOTS_PER_UPDATE):
                (logits,), memory = actor(seen[-1][None], memory)
                action = draw(logits, torch.rand(env.num_envs, n_arms + n_options))
                observed, reward, is_over, _, _ = env.step(for_the_environment(action, logits))
                played.append((logits, action, torch.from_numpy(reward[::n_agents]).float()))
                seen.append(torch.from_numpy(observed))
                means.append(env.state()[:, :n_arms])
            logits, actions, rewards = map(torch.stack, zip(*played, strict=True))
            rows = torch.stack(seen)
            truth = torch.from_numpy(np.stack(means))
            values = critic(rows, truth)
            advantages = advantages_of(rewards, values, bool(is_over[0]))
            returns = advantages + values[:-1]
            old_chances, _ = log_chances(logits, actions)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
            advantages = advantages.repeat_interleave(n_agents, 1)
            decides = rows[:-1, :, 0, ACTIVE] > 0  # a sleeping agent's action means nothing
            memory = memory * (not is_over[0])

        optimiser.param_groups[0]["lr"] = RATE * (1 - update / updates)
        for _ in range(EPOCHS):
            chances, entropies = log_chances(actor(rows[:-1], first_memory)[0], actions)
            ratios = (chances - old_chances).exp()
            gains = torch.minimum(
                ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages
            )
            errors = critic(rows[:-1], truth[:-1]) - returns
            optimiser.zero_grad()
            (errors.square().mean() - (gains + ENTROPY * entropies)[decides].mean()).backward()
            for network in (actor, critic):
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        if env.last_episode and (update + 1) % 120 == 0:
            loss = np.mean([stats.regret + stats.cost for stats in env.last_episode])
            print(f"update {update + 1}: regret with cost {loss:.1f}", flush=True)
    return {"sizes": (n_features, n_options), "options": options, "actor": actor.state_dict()}


class Mappo:
    """A trained actor as a batched policy."""

    batched = True
    observation_mode = "arms"

    def __init__(self, weights: str) -> None:
        saved = torch.load(weights)
        self.action_mode = saved["options"].get("action_mode", "arm")
        self.running_totals = saved["options"].get("running_totals", True)
        self.actor = Actor(*saved["sizes"])
        self.actor.load_state_dict(saved["actor"])

    def __call__(self, context: BatchContext) -> "Agents":
        return Agents(self.actor, context)


class Agents:
    """All agents of a block of runs."""

    def __init__(self, actor: Actor, context: BatchContext) -> None:
        self.actor = actor
        self.context = context
        self.memory = torch.zeros(context.n_rows, context.n_arms, MEMORY)

    @torch.no_grad()
    def act(self, observations: Any) -> Any:
        (logits,), self.memory = self.actor(torch.from_numpy(observations)[None], self.memory)
        luck = torch.from_numpy(self.context.uniform(sum(logits.shape[1:]) - 1)).float()
        return for_the_environment(draw(logits, luck), logits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train multi-agent PPO on one task.")
    parser.add_argument("task")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--updates", type=int, default=1_000)
    parser.add_argument("--short", dest="updates", action="store_const", const=7)
    args = parser.parse_args()
    started = time.process_time()
    path = Path("nets", f"{args.task}-{args.seed}.pt")
    trained = train(args.task, args.seed, args.updates)
    path.parent.mkdir(exist_ok=True)
    torch.save(trained, path)
    print(f"Wrote {path}, after {time.process_time() - started:.0f} processor seconds.")
