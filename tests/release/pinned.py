"""What seeds play, through the public interface alone.

`python tests/release/pinned.py FOLDER` records it with whichever fccma2b_env is installed.
`stored/release-0.1` was recorded with commit 856b6ad.
"""

import json
import pickle
import random
import sys
import zlib
from pathlib import Path

import gymnasium
import numpy as np

import fccma2b_env
from fccma2b_env import Problem, evaluate

N_PROBLEMS = 120
BASELINES = [
    *("aae-lcb", "aae-aae", "co-ucb", "random", "kl-ucb", "thompson", "imed", "aae-kl"),
    *("solo-ucb", "robust-aae", "local-first", "oracle"),
]
RESULT_ARRAYS = [
    *("seeds", "regret", "agent_regret", "regret_curve", "slots", "messages", "cost"),
    *("honest_regret", "random_regret"),
]
PICKLED = {
    "outcomes": [[0.1, 0.7, 0.7], [0.3], [0.0, 1.0]],
    "local_arms": [[0], [1], [1, 2]],
    "arm_labels": ["a", "b", "c"],
    "rates": [1, 0.5, 0.3],
    "horizon": 90,
    "network": [[0, 1, 4], [1, 2]],
    "jitter": 1,
    "malicious": {1: "flip"},
    "message_cost": 0.25,
    "notes": ["A note."],
}


def generated_settings(number):
    draw = random.Random(number).random  # the one method whose stream Python promises to keep

    def pick(*values):
        return values[int(draw() * len(values))]

    def several(count, *values):
        return [pick(*values) for _ in range(count)]

    n_agents, n_arms, horizon = pick(1, 2, 3, 3, 4, 6, 34), pick(1, 3, 5, 8, 70), pick(40, 150)
    settings = {"n_agents": n_agents, "n_arms": n_arms, "horizon": 40 if n_agents > 9 else horizon}
    sets = [[arm for arm in range(n_arms) if draw() < 0.5] for _ in range(n_agents - 1)]
    slots, agents = (0, 1, 2, 5, 9, 45), range(n_agents)
    links = [[j, k, *several(pick(0, 1), *slots)] for j in agents for k in agents if draw() < 0.3]
    choices = [
        [
            {},
            {"means": several(n_arms, 0, 0.2, 0.5, 0.55, 1)},
            {"outcomes": [several(3, 0.1, 0.3, 0.7) for _ in range(n_arms)]},
            {"outcomes": [several(2, 0.1, 0.2) for _ in range(n_arms)]},
            {"reward_distribution": "beta", "beta_concentration": pick(1, 10)},
        ],
        [{}, {"arms_per_agent": n_arms}, {"local_arms": [*sets, list(range(n_arms))]}],
        [
            {},
            {"periods": several(n_agents, 1, 1, 2, 7)},
            {"rates": several(n_agents, 1, 0.7, 0.3)},
            {"rates": several(n_agents, 1, 0.7, 0.3), "activation": "random"},
            {"schedule": [several(settings["horizon"], 0, 0.5, 1) for _ in agents]},
        ],
        [
            {},
            {"delay": pick(*slots)},
            {"delay": [several(n_agents, *slots) for _ in agents]},
            {"network": pick("ring", "line", "star", "complete"), "link_delay": pick(0, 1, 3)},
            {"network": {"links": links, "directed": pick(True, False)}},
        ],
        [
            *({}, {}, {}, {"sharing": "none"}, {"sharing": "doubling"}, {"sharing": "on-demand"}),
            {"sharing": "periodic", "sharing_period": pick(1, 4, 7)},
        ],
        [{}, {}, {}, {"delay_spread": pick(1, 3, 30)}],
        [{}, {}, {"jitter": pick(1, 2, 20)}],
        [{}, {}, {}, {"loss": pick(0.1, 0.5)}],
        [{}, {}, {}, {}, {"noise": 0.3}],
        [{}, {}, {"message_cost": 0.125}],
        [{}, {}, {}, {"malicious": {n_agents - 1: pick("flip", "random", "promote")}}],
    ]
    for options in choices:
        settings |= pick(*options)
    return settings


class Plain:
    """A plain policy whose methods happen to have the names of hooks."""

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        if self.context.rng.random() < 0.2:
            return self.context.rng.integers(self.context.n_arms)
        return observation["means"].argmax()

    def after_pull(self):
        raise AssertionError

    on_message = after_pull


class Tape:
    """All that is written on it, as one weighted sum and as a checksum of its bits."""

    def __init__(self):
        self.values = []

    def write(self, thing):
        if isinstance(thing, dict | tuple | list):
            for item in thing.values() if isinstance(thing, dict) else thing:
                self.write(item)
        else:
            self.values.append(np.asarray(thing, dtype="<f8").ravel())

    def write_totals(self, stats):
        self.write([stats.regret, stats.agent_regret, stats.pulls, stats.messages, stats.cost])

    def summary(self):
        values = np.concatenate(self.values)
        return [float((values * (1 + np.arange(len(values)) % 97)).sum()), zlib.crc32(values)]


def through_parallel(problem, options, tape, arms):
    env = fccma2b_env.parallel_env(problem, **options)
    for seed in (3, None):
        tape.write(env.reset(seed=seed))
        while env.agents:
            tape.write(env.step({name: next(arms) for name in env.agents}))
        tape.write(env.state())
        tape.write_totals(env.last_episode)


def through_aec(problem, options, tape, arms):
    env = fccma2b_env.env(problem, **options)
    for seed in (3, None):
        env.reset(seed=seed)
        for _ in env.agent_iter():
            tape.write(last := env.last())
            env.step(None if last[2] or last[3] else next(arms))
        tape.write_totals(env.last_episode)


def through_gymnasium(problem, options, tape, arms):
    env = gymnasium.make(
        "fccma2b/FCCMA2B-v0",
        problem=problem,
        learner=problem.n_agents // 2,
        teammates=[Plain, *["aae-lcb"] * problem.n_agents][: problem.n_agents - 1],
        disable_env_checker=True,
        **options,
    )
    for seed in (3, None):
        tape.write(env.reset(seed=seed))
        while True:
            tape.write(step := env.step(next(arms)))
            if step[2] or step[3]:
                break
        tape.write_totals(env.unwrapped.last_episode)


def through_vector(problem, options, tape, arms):
    env = fccma2b_env.vector_env(2, problem, **options)
    tape.write(env.reset(seed=3))
    for _ in range(problem.horizon + 9):  # into the next episode
        tape.write(env.step([next(arms) for _ in range(env.num_envs)]))
    for stats in env.last_episode:
        tape.write_totals(stats)


def plays(number):
    """The tapes of one generated problem, by policy and by form."""
    problem, tapes = Problem(**generated_settings(number)), {}
    for policy in [*BASELINES, Plain]:
        result, tape = evaluate(policy, problem, runs=2, seed=number), Tape()
        tape.write([getattr(result, name) for name in RESULT_ARRAYS[1:]] + [result.seeds % 9973])
        tapes[getattr(policy, "__name__", policy)] = tape.summary()
    options = {
        "observation_mode": "flat" if number % 3 == 0 else "dict",
        "reward_mode": ("earned", "observed", "team")[number // 3 % 3],
        "by_sender": number % 4 == 0 and problem.n_agents < 9,
        "max_cycles": 25 if number % 7 == 0 else None,
    }
    for form in (through_parallel, through_aec, through_gymnasium, through_vector):
        draw, tape = random.Random(number).random, Tape()
        form(problem, options, tape, (int(draw() * problem.n_arms) for _ in iter(int, 1)))
        tapes[form.__name__] = tape.summary()
    return tapes


def record(folder):
    lines = ",\n".join(json.dumps(plays(number)) for number in range(N_PROBLEMS))
    (folder / "plays.json").write_text(f"[\n{lines}\n]\n")
    problem = Problem(**PICKLED)
    running = fccma2b_env.parallel_env(problem)
    running.reset(seed=0)
    running.step(dict.fromkeys(running.agents, 0))
    things = {"problem": problem, "result": evaluate("co-ucb", problem, runs=3), "running": running}
    for name, thing in things.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
