"""What `fccma2b run` prints of a study, before it is played and after."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from fccma2b_env.cli.console import MOST_ROWS, console, show_table
from fccma2b_env.metrics.verdicts import FLOOR_MARGIN, beats_floor
from fccma2b_env.reports import challengers, rankings, sentences, tables
from fccma2b_env.reports.columns import Rows
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.reports.formats import readable
from fccma2b_env.studies.plan import StudyPlan
from fccma2b_env.studies.results import StudyResults

_MOST_POINTS_WITH_VERDICTS = 12
_ONLY_IN_FILES = {
    *("numbers_mean", "hops_mean", "regret_standard_error", "regret_tail"),
    *("unsuited", "unranked", "doubt"),
}


def show_plan(plan: StudyPlan) -> None:
    first = plan.points[0]
    console.print(plan.title, style="bold")
    if len(plan.points) > 1:
        console.print(f"The first of {len(plan.points):,} points ({point_name(first.values)}):")
    console.print(first.problem.describe())
    for size in ("n_arms", "n_agents"):
        sizes = {getattr(point.problem, size) for point in plan.points}
        if len(sizes) > 1:
            console.print(f"Among the points, {size} runs from {min(sizes):,} to {max(sizes):,}.")
    limits = {job.label: job.looks[-1] for job in plan.jobs if job.is_challenger}
    for label, runs in limits.items():
        console.print(f"{label} plays until its place is decided, or for {runs:,} runs at a point.")
    if plan.archive is None:
        most = max(job.looks[-1] for job in plan.jobs)
        console.print(f"{sentences.how_many_runs(most, plan.precision)}, from seed {plan.seed}.")
    console.print()
    for text in plan.warnings:
        console.print(f"Warning: {text}", style="yellow")


def _brief_rows(results: StudyResults, rows: Rows) -> Iterator[dict[Any, Any]]:
    """The summary's main columns, with the ranks that the runs allow after the interval."""
    left_out = _ONLY_IN_FILES
    if {row["protocol"] for row in rows} == {"immediate"}:
        left_out = left_out | {"protocol"}
    metric = results._ranked_metrics[0]
    whole_rows = iter(rows)
    prefix = "" if metric.name == "regret" else f"{metric.name}_"
    for jobs in results._by_point():
        standings = rankings.Standings(jobs, metric)
        places = dict(zip(standings.policies, standings.places, strict=True))
        for job in jobs:
            row = {name: value for name, value in next(whole_rows).items() if name not in left_out}
            head = {
                name: row[name] for name in ("policy", "runs", "regret_mean", "regret_safe_low")
            }
            head[f"{prefix}rank_low"] = ""
            if len(places) > 1 and job.policy in places:
                head |= rankings.rank_range(places[job.policy], prefix)
            yield head | row


def _show_points(results: StudyResults) -> None:
    """An archive's hundreds of rows would bury a challenger's, so those stand alone."""
    policies = challengers.labels(results) or results.policies
    rows = tables.summary_rows(results)

    def first_rows(candidates: Iterable[dict[Any, Any]]) -> Rows:
        return [*islice((row for row in candidates if row["policy"] in policies), MOST_ROWS)]

    brief = first_rows(_brief_rows(results, rows))
    show_table(readable(brief))
    if len(rows) > len(brief):
        console.print(f"... and {len(rows) - len(brief):,} more rows, in summary.csv.")
    for policy, reason in dict.fromkeys((row["policy"], row["unsuited"]) for row in rows):
        if reason and policy in policies:
            console.print(f"n/a for {policy}: {reason}")
    for policy, reason in dict.fromkeys((row["policy"], row.get("unranked")) for row in rows):
        if reason and policy in policies:
            console.print(f"{policy} is not ranked. {reason}")
    has_several = len(results._ranked_metrics) > 1
    if has_several and (ranks := first_rows(rankings.rank_rows(results))):
        show_table(readable(ranks), "Ranks at each point")


def show_results(results: StudyResults) -> None:
    _show_points(results)
    if results.study["ranked"] and (ranking := rankings.ranking_rows(results)):
        show_table(readable(ranking), "Ranking")
        if len(ranking) < len(results.policies):
            console.print(
                "This leaves out oracles, and policies that are not ranked at some point."
            )
    if verdicts := sentences.verdicts(results, _MOST_POINTS_WITH_VERDICTS):
        console.print("\n".join(["", *verdicts]))
    if imprecise := sentences.imprecise_jobs(results):
        console.print(imprecise, style="yellow")
    _warn_of_floor(results)


def _warn_of_floor(results: StudyResults) -> None:
    for jobs in results._by_point()[:MOST_ROWS]:
        played = [job.result for job in jobs if job.result and not job.stored["is_oracle"]]
        if played and played[0].random_regret.any() and not any(map(beats_floor, played)):
            place = point_name(jobs[0].values)
            where = f" ({place})" if place else ""
            console.print(
                f"\nNo policy beats the random floor{where}: none is clearly "
                f"{FLOOR_MARGIN:.0%} below its regret of {played[0].random_regret.mean():,.0f}. "
                "Try more runs, a longer horizon or a smaller α, as in --set alpha=0.02.",
                style="yellow",
            )
