"""What a new installation compiles, and what it says of that."""

import sys

import pytest
from helpers import run

FIRST_STEP = """
import numba, fccma2b_env
with numba.core.event.install_recorder("numba:compile") as recorded:
    env = fccma2b_env.parallel_env(n_arms=8, periods=[1, 3, 7], delay=5, horizon=1_000)
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 0))
print(*{event.data["dispatcher"].__name__ for _, event in recorded.buffer})
"""
UNUSED = {"write_arm_rows", "send_batches", "_draw_graded_reward", "_change", "_carry_each"}


@pytest.mark.slow
def test_a_first_step_compiles_what_it_uses_and_says_so_once_and_a_second_is_silent(tmp_path):
    command = sys.executable, "-c", FIRST_STEP
    first, second = (run(*command, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    compiled = set(first.stdout.split())
    assert {"step", "_spread"} <= compiled and not compiled & UNUSED
    assert len(first.stderr.splitlines()) == 1 and "compiling" in first.stderr
    assert (second.returncode, second.stdout.strip(), second.stderr) == (0, "", "")
