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
from fccma2b_env.evaluation.run_loop import played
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


class TaskScore(NamedTuple):
    """A method's runs on one task, by training seed, with the best baseline's."""

    task: str
    by_seed: dict[str, Result]
    best: JobResult


def score_method(
    spec_of: Callable[[str, str], Any],
    tasks: Sequence[str] | None,
    seeds: Sequence[str],
    runs: int,
    workers: int,
) -> Iterator[TaskScore]:
    """Every network plays the first test episodes of the study `rl-tasks`."""
    study = Study.load("rl-tasks")
    tasks = [
        checks.choice("task", task, study.cases) for task in dict.fromkeys(tasks or study.cases)
    ]
    runs = checks.whole("runs", runs, 2, study.runs or MOST_RUNS)
    seeds = checks.labels("--seeds", seeds)
    if len(seeds) < 2:
        raise ValueError("One training seed says nothing of how much they vary. Give two or more.")
    series = {}
    for task in tasks:
        for seed in seeds:
            spec = new_policy_spec(f"{task}, seed {seed}", spec_of(task, seed), [Path()])
            policy = spec.ready(spec.parameters)
            problem = as_problem(task)
            series[task, seed] = new_series(policy, problem, study.seed, runs, workers, ())
    baselines = run_study(dataclasses.replace(study, cases={t: t for t in tasks}), workers=workers)
    with Workers(workers, may_use_fewer=True) as players:
        for task, jobs in zip(tasks, baselines._by_point(), strict=True):
            results = played([series[task, seed] for seed in seeds], runs, players)
            by_seed = dict(zip(seeds, results, strict=True))
            yield TaskScore(task, by_seed, Standings(jobs, _LOSS).jobs[0])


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
    for task, by_seed, best in scores:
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
                "by_training_seed": ", ".join(f"{own:.1f}" for own in losses.mean(axis=1)),
                "score_with_cost_mean": float(np.mean([*map(_SCORE.of, results)])),
                "best_baseline": best.policy,
                "its_mean": float(_LOSS.of(best.result)[:shared].mean()),
                "verdict": "better" if high < 0 else "worse" if low > 0 else "undecided",
            }
        )
    return rows


def as_marl_eval(name: str, scores: Sequence[TaskScore], steps: int) -> dict[str, Any]:
    """Nest the scores by task, method and training seed. The return is minus the loss."""

    def run(result: Result) -> dict[str, Any]:
        metrics = {"return": -_LOSS.of(result), _SCORE.name: _SCORE.of(result)}
        at_the_end = {metric: values.tolist() for metric, values in metrics.items()}
        return {"step_1": {"step_count": steps, **at_the_end}, "absolute_metrics": at_the_end}

    return {
        "fccma2b": {
            task: {name: {f"seed_{seed}": run(result) for seed, result in by_seed.items()}}
            for task, by_seed, _ in scores
        }
    }
