"""What version 0.2 plays beyond 0.1, and what it stores, through the public interface alone.

`python tests/release/pinned_0_2.py FOLDER` records it with whichever fccma2b_env is installed.
`stored/release-0.2` was recorded with commit ac6e176.
"""

import json
import pickle
import random
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pinned
from pinned import Tape

import baselines
import fccma2b_env
from fccma2b_env import Problem, compiled_policy, evaluate, with_sharing
from fccma2b_env.policy import (
    SHARED,
    PerAgent,
    PerArm,
    RuleState,
    best_arm,
    random_uniform,
    record,
    send,
    share,
)

N_PROBLEMS = 72
NEW_BASELINES = [
    *("local-news", "learned", "sw-kl-ucb", "glr-kl-ucb", "ucb-odc", "aae-odc", "ucb-tcom"),
    *("dpe2", "gosine", "gosine-blocking", "dducb"),
]
OTHER_SETTINGS = {
    "local-news": baselines.LocalNews(exploration=0.5, reticence=0.2),
    "sw-kl-ucb": baselines.SWKLUCB(expected_changes=40),
    "glr-kl-ucb": baselines.GLRKLUCB(expected_changes=30),
    "ucb-odc": baselines.UCBODC(alpha=0.3, doubling=True, on_demand=False),
    "aae-odc": baselines.AAEODC(alpha=0.1, doubling=True),
    "ucb-tcom": baselines.UCBTCOM(alpha=0.2, a=0.3, b=1.5),
    "dpe2": baselines.DPE2(alpha=0.2),
    "gosine": baselines.GosInE(alpha=0.3, phase_power=1.5, fixed_arms=1),
    "gosine-blocking": baselines.GosInEBlocking(alpha=0.3, lies=True, blocking_power=1.2),
    "dducb": baselines.DDUCB(alpha=0.3, epsilon=0.4),
}
TASKS = ["small-v0", "delay-v0", "fast-slow-v0", "large-v0", "talk-v0"]
PULL_ARRAYS = ["regret", "agent_regret", "regret_curve", "worst_agent_curve", "pulls", "slots"]
PULL_ARRAYS += ["honest_regret", "random_regret"]
MESSAGE_ARRAYS = ["messages", "cost", "numbers", "hops", "message_curve"]
PICKLED = {
    "means": [0.9, 0.5, 0.2],
    "n_agents": 3,
    "horizon": 60,
    "changes": {30: [0.1, 0.5, 0.8]},
    "extra_delay": {"geometric": 2},
    "present": {1: [[10, 40]]},
    "external_pulls": False,
    "vary": {"delay": [0, 3], "periods": [[1, 1, 1], [1, 2, 3]]},
}
STUDY = """title = "Stored by 0.2"
ranked = ["regret", "messages"]
runs = 4
tuning_runs = 3
seed = 5
checkpoints = [10, 30]

[problem]
means = [0.9, 0.6, 0.5, 0.2]
n_agents = 3
arms_per_agent = 4
horizon = 80
message_cost = 0.01

[policies]
tuned = { use = "co-ucb", tune.alpha = [0.1, 3] }
doubling = { use = "aae-lcb", sharing = "doubling" }
gosine = {}

[cases]
even = {}
uneven = { periods = [1, 2, 5] }
"""


def generated_settings(number):
    """Every third problem suits the published algorithms. The others have the model's variants."""
    draw = random.Random(1000 + number).random

    def pick(*values):
        return values[int(draw() * len(values))]

    def several(count, *values):
        return [pick(*values) for _ in range(count)]

    if number % 3 == 0:
        n_agents, n_arms = pick(1, 2, 3, 5, 7), pick(2, 5, 9)
        settings = {"n_agents": n_agents, "n_arms": n_arms, "arms_per_agent": n_arms}
        settings["horizon"] = pick(150, 600)
        network = {"network": pick("ring", "line", "star"), "link_delay": pick(0, 1, 3)}
        choices = [
            [{}, {"delay": pick(1, 4)}, network, network],
            [{}, {}, {}, {"jitter": 2}],
            [{}, {}, {"reward_distribution": "gaussian", "reward_sd": 0.5}],
            [{}, {"message_cost": 0.125}],
        ]
    else:
        settings = pinned.generated_settings(200 + number)
        n_agents, n_arms, horizon = (settings[key] for key in ("n_agents", "n_arms", "horizon"))
        later = {slot: several(n_arms, 0, 0.1, 0.5, 1) for slot in (7, 9, horizon // 2)}
        drawn = {"message_cost": [0, 0.5], "loss": [0, 0.2]}
        has_own_rewards = bool({"outcomes", "reward_distribution"} & settings.keys())
        choices = [
            [{}, {"external_pulls": False}],
            [{}, {} if "outcomes" in settings else {"changes": later}],
            [{}, {}, {} if has_own_rewards else {"reward_distribution": "gaussian"}],
            [{}, {}, {"extra_delay": pick({"geometric": 3}, {"pareto": 1.2})}],
            [{}, {}, {"present": {n_agents - 1: [[5, 12], [20, horizon - 3]]}}],
            [{}, {}, {"vary": {name: own for name, own in drawn.items() if name not in settings}}],
        ]
    for options in choices:
        settings |= pick(*options)
    return settings


class Speaker:
    """A plain policy whose arms depend on all that it has heard."""

    sharing = "own"
    knows = ("rates", "local_sets")

    def __init__(self, context):
        self.context, self.heard = context, np.zeros(context.n_arms)

    def act(self, observation):
        return np.argmax(observation["means"] + np.sin(self.heard) + self.context.local_sets[0])

    def after_pull(self, observation):
        context, luck = self.context, self.context.rng.random()
        if luck < 0.2:
            context.share()
        elif luck < 0.3:
            context.share(observation["last_arm"][0], to=context.neighbours)
        elif luck < 0.4:
            context.send(2, observation["last_arm"][0], [luck, context.rates[0]])

    def on_message(self, message, observation):
        self.heard[message.sent_slot % len(self.heard)] += 1 + sum(message.values) + message.arm
        self.context.record("heard", self.heard.sum())
        if message.kind == 2 and self.context.rng.random() < 0.2:
            self.context.share(to=message.sender)


@compiled_policy
class CompiledSpeaker:
    """The same in a rule, with a state. Version 0.2 held the same numbers in view.memory."""

    sharing = "own"

    class State(RuleState):
        by_arm: PerArm[float]
        by_sender: PerAgent[float]

    def choose(self, view, state):
        for arm in range(view.n_arms):
            view.scores[arm] = view.means[arm] + state.by_arm[arm] % 3 / 4
        return best_arm(view, view.allowed_arms, view.scores)

    def after_pull(self, view, state):
        luck = random_uniform(view)
        if luck < 0.2:
            share(view, view.last_arm)
        elif luck < 0.4:
            send(view, 1, view.last_arm, (luck, 2.0), view.neighbours)

    def on_message(self, message, view, state):
        state.by_sender[message.sender] += 1
        if message.kind != SHARED:
            state.by_arm[message.arm] += state.by_sender[message.sender]
            record(view, "last_sender", message.sender)


class Broadcaster:
    action_mode = "broadcast"

    def __init__(self, context):
        self.rng = context.rng

    def act(self, observation):
        scores = observation["means"] + self.rng.random(len(observation["means"])) / 2
        return [scores.argmax(), int(observation["unshared"].sum() > 2)]


class BatchedAddresser:
    batched, action_mode, observation_mode = True, "address", "arms"

    def __init__(self, context):
        self.context = context

    def act(self, observations):
        context = self.context
        arms = (observations[..., 1] + context.uniform(context.n_arms) / 2).argmax(axis=1)
        return np.column_stack([arms, context.uniform(context.n_agents) < 0.2])


def tapes_of(name, policy, problem, seed):
    """What the policy pulls and what it sends. It has no tapes where it does not apply."""
    try:
        result = evaluate(policy, problem, runs=2, seed=seed, checkpoints=("even", "log")[seed % 2])
    except ValueError as error:
        if "does not apply" in str(error) or "sent a note" in str(error):
            return {}
        raise
    pulls, messages = Tape(), Tape()
    pulls.write([getattr(result, array) for array in PULL_ARRAYS])
    pulls.write([np.nan_to_num(values, nan=-1) for values in result.records.values()])
    messages.write([getattr(result, array) for array in MESSAGE_ARRAYS])
    return {f"{name} pulls": pulls.summary(), f"{name} messages": messages.summary()}


def actions(problem, action_mode, number):
    draw = random.Random(number).random
    n_marks = {"broadcast": 1, "address": problem.n_agents}.get(action_mode)
    while True:
        arm = int(draw() * problem.n_arms)
        yield arm if n_marks is None else [arm, *(int(draw() < 0.3) for _ in range(n_marks))]


def through_gymnasium(problem, options, tape, actions):
    teammates = [Speaker, *["kl-ucb"] * problem.n_agents][: problem.n_agents - 1]
    env = gymnasium.make(
        "fccma2b/FCCMA2B-v0",
        problem=problem,
        teammates=teammates,
        disable_env_checker=True,
        **options,
    )
    tape.write(env.reset(seed=3))
    while True:
        tape.write(step := env.step(next(actions)))
        if step[2] or step[3]:
            break
    tape.write_totals(env.unwrapped.last_episode)


def distorts(problem):
    """Then the speakers' notes are refused, since version 0.4."""
    return bool(problem.noise or problem.malicious)


def plays(number):
    """The tapes of one generated problem, by policy and by form."""
    problem, tapes = Problem(**generated_settings(number)), {}
    policies = {name: name for name in NEW_BASELINES}
    policies |= {f"{name}, set otherwise,": policy for name, policy in OTHER_SETTINGS.items()}
    policies |= {name: name for name in pinned.BASELINES[number % 2 :: 2]}
    policies |= {each.__name__: each for each in (Speaker, CompiledSpeaker)}
    policies |= {each.__name__: each for each in (Broadcaster, BatchedAddresser)}
    protocol = ("doubling", "on-demand", "periodic", "none", "immediate")[number % 5]
    policies["with_sharing"] = with_sharing("local-first", protocol)
    policies["team"] = [Speaker, "aae-lcb", "local-news", *["imed"] * 40][: problem.n_agents]
    for name, policy in policies.items():
        tapes |= tapes_of(name, policy, problem, number)

    options = {
        "action_mode": ("broadcast", "address", "arm", "broadcast")[number % 4],
        "observation_mode": ("arms", "dict", "flat", "arms", "dict")[number % 5],
        "reward_mode": ("regret", "earned", "team")[number // 2 % 3],
        "regret_in_infos": number % 7 < 3,
        "max_cycles": 30,
    }
    forms = pinned.through_parallel, pinned.through_aec, through_gymnasium, pinned.through_vector
    for form in forms:
        if form is through_gymnasium and distorts(problem):
            continue
        tape = Tape()
        form(problem, options, tape, actions(problem, options["action_mode"], number))
        tapes[form.__name__] = tape.summary()
    return tapes


def task_plays(task):
    tapes = {}
    for name in ("learned", "local-news", "aae-lcb", "glr-kl-ucb"):
        tapes |= tapes_of(name, name, task, 0)
    return tapes


def tables_of(results):
    frames = {name: getattr(results, name)() for name in ("summary", "tried", "frame")}
    frames["differences"] = results.differences("regret")
    return {name: json.loads(frame.to_json(double_precision=15)) for name, frame in frames.items()}


def record_all(folder):
    lines = ",\n".join(json.dumps(plays(number)) for number in range(N_PROBLEMS))
    (folder / "plays.json").write_text(f"[\n{lines}\n]\n")
    (folder / "tasks.json").write_text(json.dumps({task: task_plays(task) for task in TASKS}))
    problem = Problem(**PICKLED)
    for name, thing in {"problem": problem, "result": evaluate(Speaker, problem, runs=3)}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
    (folder / "study.toml").write_text(STUDY)
    shutil.rmtree(folder / "results", ignore_errors=True)
    results = fccma2b_env.run_study(folder / "study.toml", folder / "results", workers=1)
    (folder / "results" / ".lock").unlink(missing_ok=True)
    (folder / "tables.json").write_text(json.dumps(tables_of(results)))


if __name__ == "__main__":
    record_all(Path(sys.argv[1]))
