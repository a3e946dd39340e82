"""What signal-v0, collide-v0 and drift-v0 need, and how much room each task has left.

Run: python docs/tools/room.py    It takes about three minutes, and writes runs/room.csv.

Everything is tuned on one seed, and scored on the test episodes of the study rl-tasks.
"""

from functools import partial
from typing import Any

import numpy as np
from manual import FOLDER
from tables import REFERENCES

from baselines import AAELCB, LocalFirst, Tracker
from fccma2b_env import Problem, Study, evaluate, scenario, vector_env
from fccma2b_env.policy import BatchContext
from fccma2b_env.reports.formats import as_csv

Seen = dict[str, Any]

TEST_SEED = Study.load("rl-tasks").seed
TUNING_SEED = 11
RUNS = 1_000


def plain_scores(seen: Seen, weights: Any, luck: Any) -> Any:
    """From the present observation alone, without symbols or the signal of a collision."""
    counts = seen["counts"]
    local = seen["local"]
    observed = seen["last_observed"]
    means = (counts * seen["means"] + 1) / (counts + 2)
    widths = 1 / np.sqrt(counts + 0.5)
    was_last = np.arange(counts.shape[1]) == seen["last_arm"]
    of_last = weights[0] + observed * (weights[1] + weights[2] * (2 * seen["last_reward"] - 1))
    optimism = widths * (weights[3] + weights[4] * local) + weights[5] * local
    return means + was_last * of_last + optimism + np.exp(weights[6]) * luck


class Plain:
    """Those scores as a batched policy."""

    batched = True

    def __init__(self, context: BatchContext, weights: Any) -> None:
        self.context = context
        self.weights = weights

    def act(self, seen: Seen) -> Any:
        luck = self.context.uniform(self.context.n_arms)
        return plain_scores(seen, self.weights, luck).argmax(axis=1)


class PlainWithoutTotals(Plain):
    """The same on what is new."""

    running_totals = False


def best_plain(task: str, cls: type[Plain], n_tried: int = 32, episodes: int = 8) -> Any:
    """By the cross-entropy method."""
    totals = cls is Plain
    rng = np.random.default_rng(TUNING_SEED)
    options = {"observation_mode": "dict", "action_mode": "arm", "running_totals": totals}
    env = vector_env(n_tried * episodes, task, **options)
    centre = np.array([0.1, 0, 0, 0, 0.2, 0, -2])
    spread = np.array([*[0.2] * 6, 1.5])
    for _ in range(20):
        tried = centre + spread * rng.standard_normal((n_tried, len(centre)))
        by_row = tried.repeat(episodes * env.problem.n_agents, axis=0).T[..., None]
        seen, _ = env.reset(seed=np.tile(rng.integers(2**40, size=episodes), n_tried))
        for _ in range(env.problem.horizon):
            luck = rng.random(seen["counts"].shape)
            seen, *_ = env.step(plain_scores(seen, by_row, luck).argmax(axis=1))
        regrets = np.reshape([stats.regret for stats in env.last_episode], (n_tried, -1))
        best = tried[regrets.mean(axis=1).argsort()[: n_tried // 4]]
        centre = best.mean(axis=0)
        spread = (spread + best.std(axis=0)) / 2 + 0.005
    return partial(cls, weights=centre)


class Assigner:
    """Gives the deciders of a slot the most hopeful arms, one each."""

    batched = True
    is_oracle = True  # it reads every row

    def __init__(self, context: BatchContext, optimism: float) -> None:
        self.n_agents = context.n_agents
        self.optimism = optimism

    def act(self, seen: Seen) -> Any:
        counts = seen["counts"]
        hopes = (counts * seen["means"] + 1) / (counts + 2) + self.optimism / np.sqrt(counts + 0.1)
        places = seen["active"].reshape(-1, self.n_agents).cumsum(axis=1).reshape(-1, 1) - 1
        return np.take_along_axis(np.argsort(-hopes, kind="stable"), places, axis=1)[:, 0]


def score(policy: Any, problem: Problem | str, seed: int = TEST_SEED, runs: int = RUNS) -> float:
    return float(evaluate(policy, problem, runs=runs, seed=seed).regret_with_cost.mean())


def controller(task: str) -> float:
    """One mind that sees every pull at once, for nothing."""
    problem = scenario(task)
    free = dict.fromkeys(("message_cost", "channel", "n_symbols", "delay"))
    problem = problem.replace(**free)
    # A controller may also explore as if each arm had its few holders, which spreads the pulls.
    problems = dict.fromkeys([problem.replace(arms_per_agent="all"), problem])
    tried: list[Any] = [LocalFirst(each) for each in (0.3, 0.6, 1)]
    tried += ["learned", AAELCB(0.05)]
    if task == "collide-v0":
        tried = [partial(Assigner, optimism=each) for each in (0.2, 0.35, 0.5, 0.7)]
    if task == "drift-v0":
        tried = [partial(Tracker, optimism=each) for each in (0.7, 1, 1.4, 2)]
    return min(
        score(min(tried, key=lambda each: score(each, own, TUNING_SEED, 200)), own)
        for own in problems
    )


def searched(task: str) -> float | str:
    if task not in REFERENCES:
        return ""
    return min(score(best_plain(task, cls), task) for cls in (Plain, PlainWithoutTotals))


if __name__ == "__main__":
    rows = [
        {"task": task, "searched": searched(task), "controller": controller(task)}
        for task in Study.load("rl-tasks").cases
    ]
    (FOLDER / "room.csv").write_text(as_csv(rows), encoding="utf-8")
