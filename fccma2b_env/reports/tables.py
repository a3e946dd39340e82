"""A study's statistics, as rows of named values."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fccma2b_env.metrics.definitions import (
    ANSWER_METRICS,
    METRICS,
    REGRET,
    REGRET_WITH_COST,
    SAFE,
    Metric,
    agent_bands,
    records_of,
)
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.statistics import ERROR, Interval, standard_error, tail_mean
from fccma2b_env.metrics.verdicts import BETTER, WORSE, Difference
from fccma2b_env.reports.columns import Rows, named, swept, tuned, without_blank
from fccma2b_env.reports.comparison import Comparison, JobResult

if TYPE_CHECKING:
    import pandas as pd

_HONEST = METRICS["honest_regret"]
_WITHOUT_DIRECTION = {BETTER: "lower", WORSE: "higher"}


def as_frame(rows: Rows) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(named(rows))


def with_safe_limits(name: str, interval: Interval) -> dict[str, float]:
    return {
        f"{name}_mean": float(interval.mean),
        f"{name}_safe_low": float(interval.low),
        f"{name}_safe_high": float(interval.high),
    }


def _safe(metric: Metric, runs: Runs | None) -> dict[str, float]:
    return with_safe_limits(metric.name, metric.safe_interval(runs))


def _mean(runs: Runs | None, metric: str) -> dict[str, float]:
    return {f"{metric}_mean": float(METRICS[metric].sample(runs).mean)}


def _answer_metrics(results: Comparison) -> dict[str, Metric]:
    return ANSWER_METRICS if results._has_answers else {}


def summary_rows(results: Comparison) -> Rows:
    has_costs = results._uses("message_cost")
    has_liars = results._uses("malicious")
    of_answers = [*_answer_metrics(results).values()]
    of_payoff = [metric for metric in results._metrics.values() if metric.is_total]
    judges = [*results._ranked_metrics, *of_answers]
    rows = []
    for job in results._jobs:
        runs = job.result
        regret = REGRET.of(job.result)
        row: dict[Any, Any] = {"policy": job.policy, "runs": job.runs, **_safe(REGRET, runs)}
        row["regret_worst"] = float(regret.max()) if runs else math.nan
        row |= _mean(runs, "messages")
        if has_costs:
            row |= _mean(runs, "cost") | _safe(REGRET_WITH_COST, runs)
        if has_liars:
            row |= _safe(_HONEST, runs)
        for metric in of_payoff:
            row[f"{metric.name}_mean"] = float(metric.sample(runs).mean)
        row |= swept(job.values)
        row["regret_median"] = float(np.median(regret)) if runs else math.nan
        for name in ("worst_agent_regret", "numbers", "hops"):
            row |= _mean(runs, name)
        row |= _declarations(job)
        row["regret_standard_error"] = float(standard_error(REGRET.sample(runs)))
        row["regret_tail"] = tail_mean(regret)
        for metric in of_answers:
            row |= _safe(metric, runs)
        rows.append(row | {"unranked": _why_unranked(job, judges), "doubt": job.doubt})
    return without_blank(rows, "unranked", "doubt")


def _why_unranked(job: JobResult, metrics: Sequence[Metric]) -> str:
    if job.result is None:
        return ""
    recorded = [metric for metric in metrics if metric.is_record or job.result._has(metric.name)]
    reasons = (metric.why_unranked(job.result) for metric in recorded)
    return next(filter(None, reasons), "")


def _declarations(job: JobResult) -> dict[str, str]:
    if "parameters" not in job.stored:  # the runs of `evaluate`
        return {}
    return {
        "parameters": job.stored["parameters_text"],
        "protocol": ", ".join(job.stored["protocols"]),
        "knows": ", ".join(job.stored["knows"]),
        "unsuited": job.unsuited or "",
    }


def run_rows(results: Comparison) -> Rows:
    records = records_of(job.result for job in results._jobs)
    metrics = METRICS | {f"record_{name}": metric for name, metric in records.items()}
    metrics |= _answer_metrics(results)
    rows = []
    for job in results._jobs:
        if job.result:
            head = {"policy": job.policy} | swept(job.values)
            arrays = [job.result.seeds, *(metric.of(job.result) for metric in metrics.values())]
            rows += [
                head | dict(zip(("seed", *metrics), run, strict=True))
                for run in zip(*arrays, strict=True)
            ]
    return rows


def record_rows(results: Comparison) -> Rows:
    """Each record's mean over the runs. In a run it is the mean of the agents that have it."""
    rows = []
    for job in results._jobs:
        for name, metric in records_of([job.result]).items():
            sample = metric.sample(job.result)
            row: dict[Any, Any] = {"policy": job.policy, "record": name, "runs": job.runs}
            row["value_mean"] = float(sample.mean)
            row["value_standard_error"] = float(standard_error(sample))
            row |= swept(job.values)
            rows.append(row | {"unranked": metric.why_missing(job.played) or ""})
    return without_blank(rows, "unranked")


def trial_columns(trial: Runs, metric: Metric, verdict: str | None) -> dict[str, Any]:
    """Of one candidate of a tuning. The chosen one has no verdict against itself."""
    columns: dict[str, Any] = _safe(REGRET, trial) | _mean(trial, "cost")
    columns["chosen"] = verdict is None
    if metric not in (REGRET, REGRET_WITH_COST):
        name = f"record_{metric.name}" if metric.is_record else metric.name
        columns[f"{name}_mean"] = float(metric.sample(trial).mean)
    return columns | {"verdict": verdict or ""}


def tried_rows(candidates: Sequence[dict[str, Any]], outcomes: Sequence[dict[str, Any]]) -> Rows:
    return [tuned(own) | outcome for own, outcome in zip(candidates, outcomes, strict=True)]


def tuning_rows(results: Comparison) -> Rows:
    """A column for each parameter of any policy, before those of the outcome."""
    tried = [(job, trial) for job in results._jobs for trial in job.stored["trials"]]
    blank = {column: math.nan for _, trial in tried for column in tuned(trial["parameters"])}
    return [
        {"policy": job.policy}
        | blank
        | tuned(trial["parameters"])
        | trial["outcome"]
        | swept(job.values)
        for job, trial in tried
    ]


def difference_rows(results: Comparison, metric: Metric) -> Rows:
    rows = []
    for jobs in results._by_point():
        pairs = [*itertools.combinations([job for job in jobs if job.result], 2)]
        for one, other in pairs:
            difference = Difference(metric, one.played, other.played, ERROR / len(pairs))
            row: dict[Any, Any] = {"policy": one.policy, "minus": other.policy}
            row["runs"] = difference.runs
            row["difference_mean"] = (
                float(difference.values.mean()) if difference.runs else math.nan
            )
            row |= swept(one.values) | _spread(difference) | _outcome(difference)
            row["unranked"] = _remarks([one, other], difference.objections)
            row["doubt"] = _remarks([one, other], [one.doubt, other.doubt])
            rows.append(row)
    return without_blank(rows, "unranked", "doubt")


def _spread(difference: Difference) -> dict[str, float]:
    if difference.metric.kind_of_band(SAFE) != SAFE:
        return {"difference_standard_error": difference.standard_error}
    return {"safe_low": float(difference.safe.low), "safe_high": float(difference.safe.high)}


def _outcome(difference: Difference) -> dict[str, Any]:
    verdict = "n/a" if any(difference.objections) else difference.verdict
    if difference.metric.better is None:
        verdict = _WITHOUT_DIRECTION.get(verdict, verdict)
        return {"share_lower": difference.share_ahead, "verdict": verdict}
    return {"share_ahead": difference.share_ahead, "verdict": verdict}


def _remarks(jobs: Sequence[JobResult], remarks: Sequence[str | None]) -> str:
    pairs = zip(jobs, remarks, strict=True)
    return " ".join(f"{job.policy}: {remark.removesuffix('.')}." for job, remark in pairs if remark)


def agent_rows(results: Comparison) -> Rows:
    rows = []
    for job in results._jobs:
        if job.result and job.result._has("agent_regret"):
            bands = agent_bands(job.result, SAFE)
            for agent, label in results._clients(job.point).items():
                row = {"policy": job.policy, "agent": label, "runs": job.runs}
                rows.append(row | with_safe_limits("regret", bands[agent]) | swept(job.values))
    return rows
