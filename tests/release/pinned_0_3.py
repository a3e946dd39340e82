"""What version 0.3 plays beyond 0.2, and what it stores, through the public interface alone.

`python tests/release/pinned_0_3.py FOLDER` records it with whichever fccma2b_env is installed.
`stored/release-0.3` was recorded with commit 49601a9, after `docs/tools/ship.py` had made the
archive of its `archived.toml`.
"""

import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pinned
import pinned_0_2
from pinned import Tape

from fccma2b_env import Problem, compiled_policy, evaluate, load_results
from fccma2b_env.payoffs import RewardTable
from fccma2b_env.policy import PerArm, Plan, RuleState, best_arm, recommend

N_PROBLEMS = 48
NEW_BASELINES = [
    *("rho-rand", "mc-top-m", "musical-chairs", "pf-ucb", "lin-ucb", "fed-lin-ucb", "exp3-coop"),
    "multi-round-elimination",
]
TASKS = ["signal-v0", "collide-v0", "drift-v0"]
PULL_ARRAYS = [name for name in pinned_0_2.PULL_ARRAYS if name != "random_regret"]
ANSWER_ARRAYS = ["answers", "answer_slots", "simple_regret", "wrong", "last_answer_slot"]
PICKLED = {
    "n_arms": 3,
    "n_agents": 3,
    "horizon": 40,
    "servers": [2],
    "payoff": RewardTable(np.arange(120).reshape(40, 3) % 7 / 6),
}


class Tiring:
    """A plain payoff: an arm pays less after a pull, and shows that to all who pull it."""

    n_features, has_signal = 1, True

    def start(self, world):
        self.first, self.tiredness = world.means.copy(), np.zeros(world.n_arms)

    def show(self, world):
        world.means[:] = self.first / (1 + self.tiredness)
        world.features[..., 0] = self.tiredness

    def pay(self, world):
        self.tiredness *= 0.5 + world.uniform() / 2
        for agent in world.deciders:
            self.tiredness[world.arms[agent]] += 1
            world.signals[agent] = world.normal()


def generated_settings(number):
    """Each of the other models in turn. The first two of each suit its published algorithms."""
    draw = random.Random(3000 + number).random

    def pick(*values):
        return values[int(draw() * len(values))]

    def matrix(n_rows):
        return [[pick(0.1, 0.3, 0.5, 0.9) for _ in range(n_arms)] for _ in range(n_rows)]

    n_agents, n_arms, horizon = pick(2, 3, 4), pick(4, 6), pick(60, 200)
    settings = {"n_agents": n_agents, "n_arms": n_arms, "horizon": horizon}
    settings["arms_per_agent"] = n_arms
    gaussian = {"reward_distribution": "gaussian", "reward_sd": 0.25}
    models = [
        {"payoff": {"use": "collisions", "feedback": ("sensing", "flag", "blind")[number % 3]}},
        {"means": matrix(n_agents), "servers": [0], "personal": pick(0, 0.5, 1), **gaussian},
        {"payoff": {"use": "linear", "dimension": 3}, "servers": [0], **gaussian},
        {"payoff": {"use": "reward-table", "table": matrix(horizon)}, "network": "ring"},
        {"payoff": {"use": "drift", "step": 0.05}},
        {"means_spread": 0.2, "personal": pick(0, 0.5, 1)},
        {"payoff": Tiring},
        {},
    ]
    settings |= models[number % len(models)]
    if number >= 2 * len(models):
        choices = [
            [{}, {"periods": [1, *(pick(1, 2, 5) for _ in range(n_agents - 1))]}],
            [{}, {} if "network" in settings else {"delay": pick(1, 4)}],
            [{}, {"arms_per_agent": n_arms if "servers" in settings else n_arms - 2}],
            [{}, {}, {"loss": 0.25}, {"message_cost": 0.125}],
        ]
        for options in choices:
            settings |= pick(*options)
    return settings


@compiled_policy
class Remembering:
    """A rule with a state, which answers half way."""

    class State(RuleState):
        plays: PerArm[int]
        has_answered: bool

    def choose(self, view, state):
        for arm in range(view.n_arms):
            view.scores[arm] = view.means[arm] + 1 / (1 + state.plays[arm])
        arm = best_arm(view, view.allowed_arms, view.scores)
        state.plays[arm] += 1
        if 2 * view.slot > view.horizon and not state.has_answered:
            state.has_answered = True
            recommend(view, arm)
        return arm


class Planning:
    def __init__(self, context):
        self.context = context

    def act(self, observation):
        arms = [observation["means"].argmax(), self.context.rng.integers(self.context.n_arms)]
        return Plan(arms, repeats=1 + int(observation["slot"][0]) // 20)


class Signalling:
    batched, action_mode, n_symbols, running_totals = True, "signal", 3, False
    observation_mode = "arms"

    def __init__(self, context):
        self.context = context

    def act(self, observations):
        scores = observations[..., 1] + observations[..., 9:12].sum(axis=2)
        arms = (scores + self.context.uniform(self.context.n_arms)).argmax(axis=1)
        return np.column_stack([arms, (4 * self.context.uniform()).astype(int)])


def tapes_of(name, policy, problem, seed):
    """It has no tapes where it does not apply."""
    try:
        result = evaluate(policy, problem, runs=2, seed=seed)
    except ValueError as error:
        if "does not apply" in str(error) or "answers have no meaning" in str(error):
            return {}
        raise
    arrays = {
        "pulls": PULL_ARRAYS,
        "messages": pinned_0_2.MESSAGE_ARRAYS,
        "answers": ANSWER_ARRAYS,
        "floor": ["random_regret"],
    }
    tapes = {}
    for part, names in arrays.items():
        tape = Tape()
        tape.write([np.nan_to_num(getattr(result, array), nan=-1) for array in names])
        tapes[f"{name} {part}"] = tape.summary()
    return tapes


def actions(problem, action_mode, number):
    draw = random.Random(number).random
    while True:
        arm = int(draw() * problem.n_arms)
        yield arm if action_mode == "arm" else [arm, int(draw() * 4)]


def plays(number):
    """The tapes of one generated problem, by policy and by form."""
    problem, tapes = Problem(**generated_settings(number)), {}
    policies = {name: name for name in [*NEW_BASELINES, *pinned.BASELINES[number % 3 :: 3]]}
    policies |= {each.__name__: each for each in (Remembering, Planning, Signalling)}
    for name, policy in policies.items():
        tapes |= tapes_of(name, policy, problem, number)

    options = {
        "observation_mode": ("arms", "dict", "flat")[number % 3],
        "reward_mode": ("regret", "earned", "team", "observed", "earned")[number % 5],
        "common_reward": number % 7 < 2,
        "running_totals": number % 9 > 2,
        "max_cycles": 30,
    }
    action_mode = "signal" if number % 11 < 4 else "arm"
    if action_mode == "signal":
        options |= {"action_mode": action_mode, "n_symbols": 3}
    for form in (pinned.through_parallel, pinned.through_aec, pinned.through_vector):
        tape = Tape()
        form(problem, options, tape, actions(problem, action_mode, number))
        tapes[form.__name__] = tape.summary()
    return tapes


def task_plays(task):
    tapes = {}
    for name in ("mc-top-m", "thompson", "aae-lcb"):
        tapes |= tapes_of(name, name, task, 0)
    return tapes | tapes_of("Signalling", Signalling, task, 0)


def record_all(folder):
    lines = ",\n".join(json.dumps(plays(number)) for number in range(N_PROBLEMS))
    (folder / "plays.json").write_text(f"[\n{lines}\n]\n")
    (folder / "tasks.json").write_text(json.dumps({task: task_plays(task) for task in TASKS}))
    problem = Problem(**PICKLED)
    result = evaluate(Remembering, problem, runs=3)
    for name, thing in {"problem": problem, "result": result}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))

    command = [Path(sys.executable).with_name("fccma2b"), "run", "--workers", "1", "--out"]
    studies = {"results": ["study.toml"], "archived": ["archived.toml", "--policy", "mine:Greedy"]}
    tables = {}
    for name, arguments in studies.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        subprocess.run([*command, name, *arguments], cwd=folder, check=True)
        for derived in (".lock", "regret.png"):
            (folder / name / derived).unlink()
        tables[name] = pinned_0_2.tables_of(load_results(folder / name))
    (folder / "tables.json").write_text(json.dumps(tables))


if __name__ == "__main__":
    record_all(Path(sys.argv[1]))
