"""Scoring a trained method on the tasks, with a network for each task and training seed."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.evaluation.evaluate import new_series
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import Series, played
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.definitions import METRICS
from fccma2b_env.metrics.statistics import (
    Imagined,
    Interval,
    safe_interval,
    sample_of,
    student_interval,
)
from fccma2b_env.metrics.stopping import MOST_RUNS
from fccma2b_env.problem import checks
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.reports.columns import Rows
from fccma2b_env.reports.comparison import JobResult
from fccma2b_env.reports.rankings import Standings
from fccma2b_env.studies.policy_specs import new_policy_spec
from fccma2b_env.studies.run import run_study
from fccma2b_env.studies.study import Study

_LOSS = METRICS["regret_with_cost"]
_SCORE = METRICS["score_with_cost"]
_CURVE_RUNS = 100  # for each point of a learning curve


class TaskScore(NamedTuple):
    """A method's runs on one task, by training seed, with the best baseline's."""

    task: str
    by_seed: dict[str, Result]  # of the last checkpoint
    earlier: dict[str, list[Result]]  # of the others, in order
    best: JobResult


def score_method(
    spec_of: Callable[[str, str, int], Any],
    tasks: Sequence[str] | None,
    seeds: Sequence[str],
    steps: Sequence[int],
    runs: int,
    workers: int,
) -> Iterator[TaskScore]:
    """Every network plays the first test episodes of the study `rl-tasks`.

    `spec_of` takes a task, a training seed and one of the `steps`. The last of those is scored.
    """
    study = Study.load("rl-tasks")
    tasks = [
        checks.choice("task", task, study.cases) for task in dict.fromkeys(tasks or study.cases)
    ]
    runs = checks.whole("runs", runs, 2, study.runs or MOST_RUNS)
    seeds = checks.labels("--seeds", seeds)
    if len(seeds) < 2:
        raise ValueError("One training seed says nothing of how much they vary. Give two or more.")
    counts = [min(runs, _CURVE_RUNS)] * (len(steps) - 1) + [runs]

    def series_of(task: str, seed: str, step: int, count: int) -> Series:
        spec = new_policy_spec(f"{task}, seed {seed}", spec_of(task, seed, step), [Path()])
        policy = spec.ready(spec.parameters)
        return new_series(policy, as_problem(task), study.seed, count, workers, ())

    # All are loaded first, so that a missing file shows at once.
    series = {
        (task, step): [series_of(task, seed, step, count) for seed in seeds]
        for task in tasks
        for step, count in zip(steps, counts, strict=True)
    }
    baselines = run_study(dataclasses.replace(study, cases={t: t for t in tasks}), workers=workers)
    with Workers(workers, may_use_fewer=True) as players:
        for task, jobs in zip(tasks, baselines._by_point(), strict=True):
            *earlier, last = (
                dict(zip(seeds, played(series[task, step], count, players), strict=True))
                for step, count in zip(steps, counts, strict=True)
            )
            curves = {seed: [by_seed[seed] for by_seed in earlier] for seed in seeds}
            yield TaskScore(task, last, curves, Standings(jobs, _LOSS).jobs[0])


def over_seeds(values: NDArray[np.float64], imagined: Imagined) -> Interval:
    """Return the interval of the mean of [training seed, episode].

    Student's margin over the seeds and the safe one over the episodes add as independent errors do.
    """
    mean, low, _ = student_interval(values.mean(axis=1))
    episodes = safe_interval(sample_of(values.mean(axis=0)), imagined)
    below, above = (math.hypot(mean - low, end - mean) for end in episodes[1:])
    return Interval(float(mean), float(mean - below), float(mean + above))


def score_rows(scores: Sequence[TaskScore]) -> Rows:
    rows = []
    for task, by_seed, _, best in scores:
        results = [*by_seed.values()]
        losses = np.array([*map(_LOSS.of, results)])
        imagined = _LOSS.imagined(results[0], sample_of(losses[0]))
        loss = over_seeds(losses, imagined)
        shared = min(losses.shape[1], best.runs)
        span = imagined.high - imagined.low
        excess = losses[:, :shared] - _LOSS.of(best.result)[:shared]
        _, low, high = over_seeds(excess, Imagined(-span, span))
        rows.append(
            {
                "task": task,
                "runs": losses.shape[1],
                "regret_with_cost_mean": loss.mean,
                "regret_with_cost_safe_low": max(loss.low, 0.0) if imagined.low >= 0 else loss.low,
                "regret_with_cost_safe_high": loss.high,
                "best_baseline": best.policy,
                "its_mean": float(_LOSS.of(best.result)[:shared].mean()),
                "verdict": "better" if high < 0 else "worse" if low > 0 else "undecided",
                "score_with_cost_mean": float(np.mean([*map(_SCORE.of, results)])),
                "by_training_seed": ", ".join(f"{own:.1f}" for own in losses.mean(axis=1)),
            }
        )
    return rows


def as_marl_eval(name: str, scores: Sequence[TaskScore], steps: Sequence[int]) -> dict[str, Any]:
    """Nest the scores by task, method and training seed. The return is minus the loss."""

    def metrics(result: Result, runs: int | None = None) -> dict[str, list[float]]:
        return {
            "return": (-_LOSS.of(result)[:runs]).tolist(),
            _SCORE.name: _SCORE.of(result)[:runs].tolist(),
        }

    def training_run(score: TaskScore, seed: str) -> dict[str, Any]:
        curve = [*score.earlier[seed], score.by_seed[seed]]
        runs = len(curve[0].seeds)
        points = {
            f"step_{number}": {"step_count": step, **metrics(result, runs)}
            for number, (step, result) in enumerate(zip(steps, curve, strict=True), 1)
        }
        return points | {"absolute_metrics": metrics(curve[-1])}

    return {
        "fccma2b": {
            score.task: {
                name: {f"seed_{seed}": training_run(score, seed) for seed in score.by_seed}
            }
            for score in scores
        }
    }
