"""How often each interval holds the true mean, and how often a verdict is wrong.

Run: python docs/tools/intervals.py    It resumes from results/intervals.

The truth is the mean of 10,000 runs, and each trial is a random sample of those. The script fails
if the safe interval holds it less than 93% of the time in any pair of a problem and a policy, or if
the manual gives other figures.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fccma2b_env import Result, Study, run_study
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.runs import PER_RUN
from fccma2b_env.metrics.statistics import Interval, student_interval
from fccma2b_env.metrics.stopping import is_precise, looks_for_precision
from fccma2b_env.metrics.verdicts import BETTER, WORSE, Difference
from fccma2b_env.reports.formats import as_markdown

PAGE = Path(__file__).parents[1] / "results.md"
TRUE_RUNS = 10_000
SEED = 23
TRIALS = 1_000
SIZES = (20, 100, 1_000)
PRECISION = 0.25
CASES = {
    "ten arms": {"n_arms": 10, "n_agents": 6, "horizon": 3000},
    "all local": {"n_arms": 5, "n_agents": 3, "arms_per_agent": 5, "horizon": 4000},
    "fast and slow": {"n_arms": 12, "periods": [1, 1, 10, 10], "delay": 20, "horizon": 3000},
    "two close arms": {"means": [0.6, 0.5, 0.2, 0.1], "n_agents": 2, "horizon": 5000},
    "short task": {"scenario": "small-v0"},
    "two arms": {"means": [0.9, 0.5], "n_agents": 1, "horizon": 3000},
    "two drawn arms": {"n_arms": 2, "periods": [1, 3], "horizon": 2000},
}
POLICIES: dict[str, Any] = {
    "co-ucb, α = 0.1": {"use": "co-ucb", "alpha": 0.1},
    "aae-lcb, α = 0.05": {"use": "aae-lcb", "alpha": 0.05},
    "local-first": {},
    "co-ucb, α = 0.5": {"use": "co-ucb", "alpha": 0.5},
    "aae-lcb, α = 3": {"use": "aae-lcb"},
}


def holds(interval: Interval, truth: float) -> bool:
    return bool(interval.low <= truth <= interval.high)


def some_runs(runs: Result, rows: Any) -> Result:
    """Drawn with replacement, under seeds that pair them with another policy's."""
    arrays = {name: own[rows] for name in PER_RUN if (own := getattr(runs, name)) is not None}
    return Result(**arrays | {"seeds": np.arange(len(rows)), "slots": runs.slots})


def width(interval: Interval) -> float:
    return float(interval.high - interval.low)


def trial(runs: Result, size: int, rng: np.random.Generator) -> tuple[bool, bool, float]:
    """Whether Student's and the safe interval hold the truth, and the ratio of their widths."""
    sample = some_runs(runs, rng.integers(TRUE_RUNS, size=size))
    truth = runs.regret.mean()
    student = student_interval(sample.regret)
    safe = REGRET.safe_interval(sample)
    ratio = width(safe) / max(width(student), 1e-12)
    return holds(student, truth), holds(safe, truth), ratio


def holds_when_stopped(runs: Result, rng: np.random.Generator) -> bool:
    rows = rng.integers(TRUE_RUNS, size=TRUE_RUNS)
    for count in looks_for_precision(20, TRUE_RUNS):
        sample = some_runs(runs, rows[:count])
        if is_precise(sample, PRECISION):
            break
    return holds(REGRET.safe_interval(sample), runs.regret.mean())


def wrong_verdicts(better: Result, worse: Result, size: int, rng: np.random.Generator) -> Any:
    """The shares of the trials in which Student's and the safe interval name the wrong winner."""
    wrong = []
    for rows in rng.integers(TRUE_RUNS, size=(TRIALS // 2, size)):
        difference = Difference(REGRET, some_runs(better, rows), some_runs(worse, rows))
        wrong.append((student_interval(difference.values).low > 0, difference.verdict == WORSE))
    return np.mean(wrong, axis=0)


def span(shares: Any, to: str = "–") -> str:
    return f"{100 * min(shares):.0f}{to}{100 * max(shares):.0f}%"


def main() -> None:
    study = Study(cases=CASES, policies=POLICIES, runs=TRUE_RUNS, seed=SEED, checkpoints=())
    results = run_study(study, "results/intervals")
    rng = np.random.default_rng(SEED)
    by_case = [[results.result(policy, case=case) for policy in POLICIES] for case in CASES]
    pairs = [*itertools.chain.from_iterable(by_case)]
    rivals = [
        sorted(two, key=lambda runs: runs.regret.mean())
        for own in by_case
        for two in itertools.combinations(own, 2)
        if Difference(REGRET, *two).verdict in (BETTER, WORSE)
    ]
    rows = []
    least = 1.0
    for size in SIZES:
        trials = np.array([[trial(runs, size, rng) for _ in range(TRIALS)] for runs in pairs])
        student, safe = trials[..., :2].mean(axis=1).T
        over_student = np.median(trials[..., 2], axis=1)
        wrong = np.max([wrong_verdicts(better, worse, size, rng) for better, worse in rivals], 0)
        least = min(least, safe.min())
        rows.append(
            {
                "Runs": f"{size:,}",
                "Student's holds": span(student),
                "Safe holds": span(safe),
                "Width over Student's": f"{np.median(over_student):.1f}",
                "Most wrong verdicts: Student's, safe": "{:.1%}, {:.1%}".format(*wrong),
            }
        )
    print(f"{len(pairs)} pairs of a problem and a policy, and {len(rivals)} pairs of rivals.\n")
    table = as_markdown(rows)
    print(table)
    stopped = [
        np.mean([holds_when_stopped(runs, rng) for _ in range(TRIALS // 5)]) for runs in pairs
    ]
    when_stopped = f"holds {span(stopped, ' to ')}"
    print(f"Stopped at a precision of {PRECISION:.0%}, the safe interval {when_stopped}.")
    if least < 0.93:
        sys.exit(f"The safe interval holds only {least:.1%}.")
    page = PAGE.read_text(encoding="utf-8")
    if table not in page or when_stopped not in page:
        sys.exit(f"Copy these figures into docs/{PAGE.name}.")


if __name__ == "__main__":
    main()
