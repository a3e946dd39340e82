"""Every speed and size figure in docs/performance.md, side by side in one run.

Run: python benchmarks/speed.py [PART ...]    It needs Linux, and SuperSuit for the vector part.
"""

import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yardsticks

from baselines import AAELCB
from fccma2b_env import Problem, compiled_policy, evaluate, parallel_env, vector_env
from fccma2b_env.policy import View, share

COMMAND = str(Path(sys.executable).with_name("fccma2b"))
INSTANCE = Problem().instance(0)
DELAYED = {"delay": 1000, "delay_spread": 10, "jitter": 2}


def show(what: str, measured: str, target: str = "") -> None:
    print(f"| {what} | {measured} | {target} |", flush=True)


def best_rates(*jobs: Callable[[], int], rounds: int = 12) -> list[float]:
    """Each job's units per processor second at its best. The jobs take turns, and so meet the
    same neighbours on a shared machine."""
    best = [0.0] * len(jobs)
    for _ in range(rounds):
        for position, job in enumerate(jobs):
            start = time.process_time()
            best[position] = max(best[position], job() / (time.process_time() - start))
    return best


def compare(what: str, ours: Callable[[], int], theirs: Callable[[], int], target: str) -> None:
    fast, slow = best_rates(ours, theirs)
    show(what, f"{fast / slow:.3g}× ({fast:,.0f} against {slow:,.0f} a second)", target)


def decisions(policy: Any, runs: int, **settings: Any) -> int:
    problem = Problem(**settings)
    evaluate(policy, problem, runs=runs)
    return round(runs * problem.horizon * problem.rates.sum())


def algorithms() -> None:
    loop = partial(yardsticks.aae_lcb_loop, INSTANCE.means, INSTANCE.local, 1500)
    compare("AAE-LCB against a NumPy loop", partial(decisions, "aae-lcb", 20), loop, "300×")
    compare(
        "The same, with delay 1,000, spread and jitter",
        partial(decisions, "aae-lcb", 5, **DELAYED),
        loop,
        "100×",
    )
    for name, index, slots in (
        ("co-ucb", yardsticks.Seeds.ucb, 5000),
        ("thompson", yardsticks.Seeds.thompson, 500),
        ("kl-ucb", yardsticks.Seeds.kl_ucb, 500),
    ):
        ours = partial(decisions, name, 1, n_agents=1, horizon=500_000)
        theirs = partial(yardsticks.over_seeds, index, INSTANCE.means, slots)
        compare(f"`{name}`, one agent, against NumPy over 100 seeds", ours, theirs, "2×")


@compiled_policy
class Sharer(AAELCB):
    """Shares its last arm in the slots that `every` divides."""

    every: int = 1

    sharing = "own"

    def after_pull(self, view: View) -> None:
        if view.slot % self.every == 0 and view.last_observed:
            share(view, view.last_arm)


def compare_costs(what: str, ours: Callable[[], int], base: Callable[[], int]) -> None:
    slow, fast = best_rates(ours, base)
    show(what, f"{fast / slow:.3g}× ({1e9 / slow:,.0f} against {1e9 / fast:,.0f} ns)")


def messages() -> None:
    compare_costs(
        "A rule that shares once in 1,000 slots, over the same rule without sharing",
        partial(decisions, Sharer(every=1000), 3),
        partial(decisions, "aae-lcb", 3, sharing="none"),
    )
    for name, settings in (("0", {}), ("5", {"delay": 5}), ("100", {"delay": 100})):
        compare_costs(
            f"A rule that shares every pull, over immediate sharing, at delay {name}",
            partial(decisions, Sharer(), 3, **settings),
            partial(decisions, "aae-lcb", 3, **settings),
        )


def stepping(env: Any, actions: Any, steps: int) -> int:
    for _ in range(steps):
        env.step(actions)
    return steps


def environments() -> None:
    env = parallel_env(horizon=10**6)
    idle = yardsticks.DoNothing(env.reset(seed=0)[0])
    actions = dict(zip(env.agents, (arms[0] for arms in env.instance.local_arms), strict=True))
    jobs = (partial(stepping, one, actions, 5000) for one in (env, idle))
    compare("`step` against a `ParallelEnv` that does nothing", *jobs, "0.5×")

    import supersuit

    one_copy = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    pair = (vector_env(256), supersuit.concat_vec_envs_v1(one_copy, 256, base_class="gymnasium"))
    for vector in pair:
        vector.reset(seed=0)
    rows = np.random.default_rng(0).integers(100, size=2560)
    jobs = (partial(stepping, vector, rows, 20) for vector in pair)
    compare("`vector_env` against SuperSuit, 256 copies", *jobs, "10×")


def command(folder: str, *arguments: str, **variables: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [COMMAND, *arguments],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts its background jobs, and so their children, deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def timed(folder: str, *arguments: str, **variables: str) -> tuple[float, str]:
    start = time.perf_counter()
    output = command(folder, *arguments, **variables).communicate()[0]
    return time.perf_counter() - start, output


def workers() -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = ("run", "figure-3", "--runs", "200")
        one, two = (timed(folder, *study, "--workers", n, "--out", n)[0] for n in "12")
    show(
        "Two workers against one, start-up included",
        f"{one / two:.2f}× ({two:.0f} s against {one:.0f} s)",
        "1.7×",
    )


def alone(**settings: Any) -> tuple[float, float]:
    """Processor seconds and peak megabytes of one AAE-LCB run in a process of its own."""
    code = f"""
import re, time, fccma2b_env
fccma2b_env.evaluate("aae-lcb", horizon=1, runs=1)
start = time.process_time()
fccma2b_env.evaluate("aae-lcb", runs=1, **{settings})
seconds = time.process_time() - start
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def scaling() -> None:
    for name, settings in (("", {}), (", with delay 1,000, spread and jitter", DELAYED)):
        jobs = (
            partial(decisions, "aae-lcb", 3, periods=w, horizon=30_000 * w, **settings)
            for w in (1, 1000)
        )
        busy, idle = best_rates(*jobs)
        show(
            f"A decision's cost at period 1,000 against period 1{name}",
            f"{busy / idle:.2f}×",
            "at most 2×",
        )
    for horizon in (10**5, 10**6, 10**7):
        seconds, megabytes = min(alone(horizon=horizon, **DELAYED) for _ in range(3))
        show(
            f"{10 * horizon:,} decisions, with that delay",
            f"{seconds:.3g} s, {megabytes:.0f} MB",
            "linear time, no more memory",
        )


def size() -> None:
    seconds, megabytes = alone(n_agents=1000, n_arms=1000, delay=1000, horizon=10_000)
    show(
        "1,000 agents, 1,000 arms, delay 1,000, T=10,000",
        f"{megabytes:.0f} MB, {seconds:.0f} s",
        "1 GB",
    )


def responses() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for turn in ("first", "second"):
            seconds, output = timed(folder, "run", "--out", turn, NUMBA_CACHE_DIR=f"{folder}/cache")
            said = "says that it compiles" if "Compiling" in output else "compiles nothing"
            show(f"The {turn} `fccma2b run`", f"{seconds:.1f} s, {said}")
        show("`fccma2b --help`", f"{min(timed(folder, '--help')[0] for _ in range(3)):.2f} s")
        for n in "12":
            process = command(folder, "run", "--set", "horizon=100_000_000", "--workers", n)
            lines = (line for line in process.stdout or () if " of 80 runs" in line)
            moments = [time.perf_counter() for _ in zip(range(8), lines, strict=False)]
            os.killpg(process.pid, signal.SIGINT)
            process.wait()
            gap, answer = np.diff(moments).max(), time.perf_counter() - moments[-1]
            show(
                f"Inside one long episode, `--workers {n}`",
                f"progress every {gap:.1f} s, Ctrl-C in {answer:.1f} s",
                "1 s",
            )
        request = "run --set periods=1 --set n_agents=5000 --set n_arms=10000 --set delay=1"
        start = time.perf_counter()
        refusal = subprocess.run(
            f"ulimit -v 3000000; {COMMAND} {request}",
            shell=True,
            cwd=folder,
            capture_output=True,
            text=True,
        )
        needs = re.findall(r"needs about \S+ \S+", refusal.stderr)[0]
        show(
            "5,000 agents and 10,000 arms under a 3 GB cap",
            f"refused in {time.perf_counter() - start:.1f} s: {needs}",
        )


PARTS = {
    part.__name__: part
    for part in (algorithms, messages, environments, workers, scaling, size, responses)
}

if __name__ == "__main__":
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [
        platform.machine()
    ]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba"))
    print(
        f"{processor[0]}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}\n"
    )
    show("What", "Measured", "Target")
    show("---", "---", "---")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
