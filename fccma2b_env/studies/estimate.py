"""What the runs that a study lacks will cost, from a moment of play."""

import contextlib
import time
from typing import NamedTuple

import numpy as np

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.problem.limits import size_text

_SECONDS_PER_PROBE, _MOST_PROBES = 0.05, 40
_LEAST_LOAD = 5  # below it, not even a slow policy takes long
_LONG_SECONDS = 20


class Work(NamedTuple):
    """The runs that one policy has yet to play on one problem."""

    run_spec: playing.RunSpec
    fewest: int
    most: int


class _Enough(BaseException):
    """Ends a probe, past any handler of the policy's."""


def _seconds_per_run(run_spec: playing.RunSpec, runs: int) -> float:
    """The clock starts at the first sign of progress, which is after any loading."""
    signs: list[tuple[float, float]] = []

    def note(done: float) -> None:
        signs.append((time.perf_counter(), done))
        if signs[-1][0] - signs[0][0] > _SECONDS_PER_PROBE:
            raise _Enough

    started = time.perf_counter()
    with contextlib.suppress(_Enough):
        batch = playing.batches(run_spec.with_seeds([*range(min(runs, 1000))]), 1)[0]
        playing.play_batch(batch, note, stop_at_failure=True)
    if not signs:  # it raised, which its real runs will report
        return 0.0
    (first_time, first_done), (last_time, last_done) = signs[0], signs[-1]
    if last_done == first_done:
        return (last_time - started) / max(last_done, 1e-9)
    return (last_time - first_time) / (last_done - first_done)


def may_be_long(work: list[Work]) -> bool:
    return (
        sum(each.most * playing.load_of(each.run_spec.with_seeds([0])) for each in work)
        > _LEAST_LOAD
    )


def cost_of(work: list[Work], workers: int) -> str | None:
    """A sentence, if the work is long. Of many run specs, a sample is timed."""
    work = [each for each in work if each.most]
    decisions = np.array([each.run_spec.decisions_per_run for each in work])
    probed = np.random.default_rng(0).permutation(len(work))[:_MOST_PROBES]
    _seconds_per_run(work[0].run_spec, 2)  # the first end of a run may still compile
    timed = np.array([_seconds_per_run(work[index].run_spec, work[index].most) for index in probed])
    seconds = decisions * timed.sum() / decisions[probed].sum()
    seconds[probed] = timed
    runs = np.array([[each.fewest, each.most] for each in work])
    least, most = seconds @ runs / workers
    if most < _LONG_SECONDS:
        return None
    size = sum(each.most * playing.result_bytes(each.run_spec) for each in work)
    counts = " to ".join(dict.fromkeys(f"{count:,}" for count in runs.sum(axis=0)))
    duration = " to ".join(dict.fromkeys(map(_duration, (least, most))))
    return (
        f"This plays {counts} runs: about {duration} on {workers} "
        f"{'core' if workers == 1 else 'cores'}, and up to {size_text(size)} on disk. "
        "Ctrl-C stops it, and the same command goes on."
    )


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(10, round(seconds, -1)):.0f} seconds"
