"""The speed figures in docs/performance.md, each a ratio of two jobs that take turns.

Run: python benchmarks/speed.py [PART ...]    It needs Linux and SuperSuit.

The part `release` needs FCCMA2B_RELEASE to name a checkout of the release to compare with.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yardsticks
from timing import best_rates, compare_costs, compare_rates, decisions, main, show

from baselines import AAELCB
from fccma2b_env import Problem, Study, compiled_policy, evaluate, parallel_env, vector_env
from fccma2b_env.policy import Context, Plan, View, share
from fccma2b_env.studies.study_plan import make_plan

INSTANCE = Problem().instance(0)
UNEVEN = {"delay_spread": 10, "jitter": 2}
DELAYED = {"delay": 1000, **UNEVEN}
SHORT = {"n_arms": 10, "n_agents": 4, "horizon": 200, "delay": 5}


def algorithms() -> None:
    loop = partial(yardsticks.aae_lcb_loop, INSTANCE.means, INSTANCE.local, 1500)
    compare_rates("AAE-LCB against a NumPy loop", decisions("aae-lcb", 20), loop)
    what = "The same, with delay 1,000, spread and jitter"
    compare_rates(what, decisions("aae-lcb", 5, **DELAYED), loop)
    for name, index, slots in (
        ("co-ucb", yardsticks.Seeds.ucb, 5000),
        ("thompson", yardsticks.Seeds.thompson, 500),
        ("kl-ucb", yardsticks.Seeds.kl_ucb, 500),
    ):
        ours = decisions(name, 1, n_agents=1, horizon=500_000)
        theirs = partial(yardsticks.over_seeds, index, INSTANCE.means, slots)
        compare_rates(f"`{name}`, one agent, against NumPy over 100 seeds", ours, theirs)


@compiled_policy
class Sharer(AAELCB):
    """Shares its last arm in the slots that `every` divides."""

    every: int = 1

    sharing = "own"

    def after_pull(self, view: View) -> None:
        if view.slot % self.every == 0 and view.last_observed:
            share(view, view.last_arm)


def messages() -> None:
    compare_costs(
        "A rule that shares once in 1,000 slots, over the same rule without sharing",
        decisions(Sharer(every=1000), 3),
        decisions("aae-lcb", 3, sharing="none"),
    )
    for delay in (0, 5, 100):
        compare_costs(
            f"A rule that shares every pull, over immediate sharing, at delay {delay}",
            decisions(Sharer(), 3, delay=delay),
            decisions("aae-lcb", 3, delay=delay),
        )


def stepping(env: Any, actions: Any, steps: int) -> int:
    for _ in range(steps):
        env.step(actions)
    return steps


def environments() -> None:
    import supersuit

    env = parallel_env(horizon=10**6)
    idle = yardsticks.DoNothing(env.reset(seed=0)[0])
    actions = dict(zip(env.agents, (arms[0] for arms in env.instance.local_arms), strict=True))
    jobs = (partial(stepping, one, actions, 5000) for one in (env, idle))
    compare_rates("`step` against a `ParallelEnv` that does nothing", *jobs)

    one_copy = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    pair = (vector_env(256), supersuit.concat_vec_envs_v1(one_copy, 256, base_class="gymnasium"))
    for vector in pair:
        vector.reset(seed=0)
    rows = np.random.default_rng(0).integers(100, size=2560)
    jobs = (partial(stepping, vector, rows, 20) for vector in pair)
    compare_rates("`vector_env` against SuperSuit, 256 copies", *jobs)


def short_episodes() -> None:
    resetting, endless = (
        vector_env(256, "small-v0", observation_mode="arms", horizon=horizon)
        for horizon in (200, 10**6)
    )
    resetting.reset(seed=0)
    endless.reset(seed=0)
    rows = np.random.default_rng(0).integers(5, size=resetting.num_envs)
    compare_costs(
        "A step of 256 copies of `small-v0` with resets, over one without",
        lambda: stepping(resetting, rows, 201) - 1,
        partial(stepping, endless, rows, 200),
    )
    compare_costs(
        "Their `state()` over a step",
        lambda: sum(endless.state() is not None for _ in range(100)),
        partial(stepping, endless, rows, 100),
    )
    compare_costs(
        "A decision of AAE-LCB in runs of 200 slots, over one in a long run",
        decisions("aae-lcb", 500, **SHORT),
        decisions("aae-lcb", 1, **SHORT | {"horizon": 500_000}),
    )


class PhasedElimination:
    """Pulls each arm that is left twice as often as in the last phase, and then drops the worst."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.arms = np.arange(context.n_arms)
        self.repeats = 8

    def act(self, observation: dict[str, Any]) -> Plan:
        if observation["slot"] > 1:
            means = observation["means"][self.arms]
            counts = observation["counts"][self.arms]
            widths = np.sqrt(np.log(self.context.horizon) / counts)
            self.arms = self.arms[means + widths >= (means - widths).max()]
        self.repeats *= 2
        return Plan(self.arms, self.repeats)


class SharingElimination(PhasedElimination):
    """The same, with one message at the end of each phase."""

    sharing = "own"

    def after_pull(self, observation: dict[str, Any]) -> None:
        self.context.share()


class Idle:
    """Pulls arm 0."""

    def __init__(self, context: Context) -> None:
        pass

    def act(self, observation: dict[str, Any]) -> int:
        return 0


def plain_policies() -> None:
    settings = {"n_arms": 20, "arms_per_agent": 20, "horizon": 200_000}
    for policy, how in ((PhasedElimination, "under a protocol"), (SharingElimination, "sharing")):
        compare_costs(
            f"A decision of elimination with plans, {how}, over one of compiled AAE-LCB",
            decisions(policy, 1, **settings),
            decisions("aae-lcb", 1, **settings),
        )
    observation = parallel_env(observation_mode="dict").reset(seed=0)[0]["agent_0"]

    def copying() -> int:
        for _ in range(20_000):
            _ = {name: part.copy() for name, part in observation.items()}
        return 20_000

    what = "A decision of a policy that returns 0, over copying its observation"
    compare_costs(what, decisions(Idle, 1, horizon=2_000), copying)
    compare_rates(
        "A NumPy rule at 10 arms, batched against called for each decision",
        decisions(yardsticks.BatchedUCB, 250, **SHORT),
        decisions(yardsticks.PlainUCB, 10, **SHORT),
    )


def payoffs() -> None:
    crowded = {"n_arms": 9, "n_agents": 6, "arms_per_agent": 9, "sharing": "none"}
    for name, where, settings in (
        ("aae-lcb", "", {}),
        ("kl-ucb", ", K = 9, M = 6 and no sharing", crowded),
        ("random", "", {}),
    ):
        compare_costs(
            f"A decision of `{name}` with `Collisions` over one without{where}",
            decisions(name, 3, payoff="collisions", **settings),
            decisions(name, 3, **settings),
        )


def rivals() -> None:
    case = make_plan(Study.load("federated")).points[2]
    (rate,) = best_rates(lambda: len(evaluate("pf-ucb", case.problem, runs=1).seeds), rounds=4)
    show("One run of `pf-ucb`, with four clients and T = 10⁶", f"{1 / rate:.2f} s")
    compare_costs(
        "A decision of `near-far` over one of `local-first`",
        decisions("near-far", 3),
        decisions("local-first", 3),
    )
    compare_costs(
        "The same on `small-v0`",
        lambda: int(evaluate("near-far", "small-v0", runs=300).pulls.sum()),
        lambda: int(evaluate("local-first", "small-v0", runs=300).pulls.sum()),
    )


def teams() -> None:
    for name, settings, horizon in (("", {}, 30_000), (", spread and jitter", UNEVEN, 1_000)):
        compare_costs(
            f"A decision with 1,000 agents over one with 10, at delay 100{name}",
            decisions("aae-lcb", 1, n_agents=1000, delay=100, horizon=horizon, **settings),
            decisions("aae-lcb", 100_000 // horizon, delay=100, horizon=horizon, **settings),
            rounds=2,
        )


def alone(**settings: Any) -> str:
    """Processor seconds and peak megabytes of one AAE-LCB run in a process of its own."""
    code = f"""
import re, time, fccma2b_env
fccma2b_env.evaluate("aae-lcb", horizon=1, runs=1)
start = time.process_time()
fccma2b_env.evaluate("aae-lcb", runs=1, **{settings})
kilobytes = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{{time.process_time() - start:.3g}} s, {{kilobytes * 1024 / 1e6:.0f}} MB")
"""
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def scaling() -> None:
    for name, settings in (("", {}), (", with delay 1,000, spread and jitter", DELAYED)):
        jobs = (
            decisions("aae-lcb", 3, periods=w, horizon=30_000 * w, **settings) for w in (1000, 1)
        )
        compare_costs(f"A decision at period 1,000 over one at period 1{name}", *jobs)
    changes = dict.fromkeys(range(29, 29_001, 29), INSTANCE.means)
    compare_costs(
        "A decision with 1,000 changes of the means, over one with none",
        decisions("aae-lcb", 5, means=INSTANCE.means, changes=changes),
        decisions("aae-lcb", 5, means=INSTANCE.means),
    )
    for horizon in (10**5, 10**6, 10**7):
        show(f"{10 * horizon:,} decisions, with that delay", alone(horizon=horizon, **DELAYED))
    for horizon in (10**5, 10**6):
        cost = alone(horizon=horizon, extra_delay={"pareto": 1.2})
        show(f"{10 * horizon:,} decisions, with Pareto delays of shape 1.2", cost)
    cost = alone(n_agents=1000, n_arms=1000, delay=1000, horizon=10_000)
    show("1,000 agents, 1,000 arms, delay 1,000, T = 10,000", cost)


# It runs in both checkouts, and times each line that it is sent.
TIMER = """
import sys, time, numpy as np
from fccma2b_env import Study, compiled_policy, evaluate, parallel_env, run_study, vector_env
from fccma2b_env.policy import share
from baselines import AAELCB

@compiled_policy
class Sharer(AAELCB):
    sharing = "own"
    def after_pull(self, view):
        if view.last_observed: share(view, view.last_arm)

class Idle:
    def __init__(self, context): pass
    def act(self, observation): return 0

def steps(env, actions, count):
    env.reset(seed=0)
    for _ in range(count):
        env.step(actions)

for line in sys.stdin:
    start = time.process_time()
    eval(line)
    print(time.process_time() - start, flush=True)
"""
RELEASE_JOBS = {
    "AAE-LCB": "evaluate('aae-lcb', runs=10)",
    "With delay and jitter": f"evaluate('aae-lcb', runs=3, **{DELAYED})",
    "Short episodes": f"evaluate('aae-lcb', runs=500, **{SHORT})",
    "Messages of its own": "evaluate('local-news', runs=1)",
    "Collisions": "evaluate('mc-top-m', 'collide-v0', runs=200)",
    "Shares at every pull": "evaluate(Sharer, runs=2, delay=5)",
    "On demand": "evaluate('aae-lcb', runs=1, delay=5, sharing='on-demand')",
    "Pareto delays": "evaluate('aae-lcb', runs=1, extra_delay={'pareto': 1.2})",
    "`co-ucb`": "evaluate('co-ucb', runs=1, n_agents=1, horizon=500_000)",
    "`kl-ucb`": "evaluate('kl-ucb', runs=1, n_agents=1, horizon=300_000)",
    "`thompson`": "evaluate('thompson', runs=1, n_agents=1, horizon=300_000)",
    "A plain policy": "evaluate(Idle, runs=20, horizon=2_000)",
    "A batched policy": "evaluate('learned', 'small-v0', runs=300)",
    "A study": f"run_study(Study(problem={SHORT}, runs=100), workers=1)",
    "`step`": "steps(parallel_env(), {f'agent_{j}': 0 for j in range(10)}, 10_000)",
    "`vector_env`": "steps(vector_env(256, 'small-v0'), np.zeros(768, int), 400)",
    "`vector_env`, at 100 arms": "steps(vector_env(256), np.zeros(2560, int), 200)",
}


def release() -> None:
    if "FCCMA2B_RELEASE" not in os.environ:
        return
    checkouts = [Path(__file__).resolve().parents[1], Path(os.environ["FCCMA2B_RELEASE"])]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    timers = [subprocess.Popen([sys.executable, "-c", TIMER], cwd=at, **pipes) for at in checkouts]

    def seconds(timer: Any, job: str) -> float:
        print(job, file=timer.stdin, flush=True)
        return float(timer.stdout.readline())

    for what, job in RELEASE_JOBS.items():
        now, then = np.min([[seconds(timer, job) for timer in timers] for _ in range(8)], axis=0)
        show(f"{what}, over the release", f"{now / then:.2f}× ({now:.3f} against {then:.3f} s)")
    for timer in timers:
        timer.communicate()


if __name__ == "__main__":
    main(
        algorithms,
        messages,
        environments,
        plain_policies,
        short_episodes,
        payoffs,
        rivals,
        teams,
        scaling,
        release,
    )
