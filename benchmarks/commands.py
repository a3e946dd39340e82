"""The command line's figures in docs/performance.md: start-up, workers, Ctrl-C and refusals.

Run: python benchmarks/commands.py [PART ...]    It needs Linux.

If FCCMA2B_RELEASE names a checkout of a release, `starts` times that too.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import main, show

COMMAND = str(Path(sys.executable).with_name("fccma2b"))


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


FIRST_STEP = """
import fccma2b_env
env = fccma2b_env.parallel_env(n_arms=8, periods=[1, 3, 7], delay=5, horizon=1_000)
env.reset(seed=0)
env.step(dict.fromkeys(env.agents, 0))
"""
RUN = """
import tempfile
from fccma2b_env.cli import app
with tempfile.TemporaryDirectory() as folder:
    app(["run", "--out", folder])
"""
# It prints the seconds of an evaluation in which only the user's own code is new.
OWN_CODE = """
import time
import numpy as np
from fccma2b_env import compiled_payoff, compiled_policy, evaluate
from fccma2b_env.policy import best_arm

@compiled_policy
class Rule:
    def choose(self, view):
        bonus = np.sqrt(view.log_slot / np.maximum(view.counts, 1e-9))
        return best_arm(view, view.allowed_arms, view.means + bonus)

@compiled_payoff
class Toll:
    def pay(self, world):
        for agent in world.deciders:
            world.regrets[agent] += 0.1 * np.count_nonzero(world.arms == world.arms[agent])

evaluate("random", horizon=10, runs=1, payoff="collisions")
start = time.perf_counter()
evaluate(Rule, horizon=10, runs=1, payoff=Toll)
print(time.perf_counter() - start)
"""


def first_and_second(script: str, checkout: Path) -> list[float]:
    """The seconds of two new processes, of which the first has an empty cache."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        for _ in range(2):
            start = time.perf_counter()
            command = [sys.executable, "-c", script]
            done = subprocess.run(
                command, cwd=checkout, env=variables, capture_output=True, check=True
            )
            seconds.append(time.perf_counter() - start)
            if script is OWN_CODE:
                seconds[-1] = float(done.stdout)
    return seconds


def starts() -> None:
    for what, script in (
        ("Import to the first `step` of the README's problem", FIRST_STEP),
        ("`fccma2b run`", RUN),
        ("A user's compiled rule and payoff", OWN_CODE),
    ):
        first, second = first_and_second(script, Path(__file__).resolve().parents[1])
        measured = f"{first:.1f} s, and {second:.2f} s in a second process"
        if release := os.environ.get("FCCMA2B_RELEASE"):
            then = first_and_second(script, Path(release))[0]
            measured += f"; {first / then:.2f}× the release's {then:.1f} s"
        show(what, measured)


def workers() -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = ("run", "figure-3", "--runs", "200")
        one, two = (timed(folder, *study, "--workers", n, "--out", n)[0] for n in "12")
    show(
        "Two workers against one, start-up included",
        f"{one / two:.2f}× ({two:.0f} s against {one:.0f} s)",
    )


def responses() -> None:
    with tempfile.TemporaryDirectory() as folder:
        show("`fccma2b --help`", f"{min(timed(folder, '--help')[0] for _ in range(3)):.2f} s")
        for n in "12":
            process = command(folder, "run", "--set", "horizon=100_000_000", "--workers", n)
            lines = (line for line in process.stdout or () if re.search(r" of \d+ runs", line))
            moments = [time.perf_counter() for _ in zip(range(3), lines, strict=False)]
            os.killpg(process.pid, signal.SIGINT)
            process.wait()
            gap = np.diff(moments).max()
            answer = time.perf_counter() - moments[-1]
            show(
                f"Inside one long episode, `--workers {n}`",
                f"progress within {gap:.1f} s, Ctrl-C in {answer:.1f} s",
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


if __name__ == "__main__":
    main(starts, workers, responses)
