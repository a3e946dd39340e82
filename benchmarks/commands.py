"""The command line's figures in docs/performance.md: workers, start-up, Ctrl-C and refusals.

Run: python benchmarks/commands.py [PART ...]    It needs Linux.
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
        for turn in ("first", "second"):
            seconds, output = timed(folder, "run", "--out", turn, NUMBA_CACHE_DIR=f"{folder}/cache")
            said = "says that it compiles" if "Compiling" in output else "compiles nothing"
            show(f"The {turn} `fccma2b run`", f"{seconds:.1f} s, {said}")
        show("`fccma2b --help`", f"{min(timed(folder, '--help')[0] for _ in range(3)):.2f} s")
        for n in "12":
            process = command(folder, "run", "--set", "horizon=100_000_000", "--workers", n)
            lines = (line for line in process.stdout or () if re.search(r" of \d+ runs", line))
            moments = [time.perf_counter() for _ in zip(range(8), lines, strict=False)]
            os.killpg(process.pid, signal.SIGINT)
            process.wait()
            gap = np.diff(moments).max()
            answer = time.perf_counter() - moments[-1]
            show(
                f"Inside one long episode, `--workers {n}`",
                f"progress every {gap:.1f} s, Ctrl-C in {answer:.1f} s",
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
    main(workers, responses)
