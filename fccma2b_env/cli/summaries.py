"""What `fccma2b run` prints of a study, before it is played and after. The files have the rest."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from fccma2b_env.cli.console import MOST_ROWS, say, show_table, warn
from fccma2b_env.metrics.definitions import REGRET, SAFE, Metric
from fccma2b_env.metrics.verdicts import FLOOR_MARGIN, beats_floor
from fccma2b_env.problem.description import counted
from fccma2b_env.reports import rankings, sentences, tables
from fccma2b_env.reports.columns import Rows, UsersColumn
from fccma2b_env.reports.comparison import Comparison, JobResult, point_name
from fccma2b_env.reports.findings import findings
from fccma2b_env.reports.formats import readable
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.study_plan import StudyPlan

_ROWS_ON_A_SCREEN = 30
_LEADERS = 10  # of a ranking
_MOST_POINTS_WITH_VERDICTS = 12
_MOST_NAMED = 3
_MOST_KEYS = 2  # that get a column each
_COLUMNS_NEEDED = 4  # the policy, its runs, its mean and the interval
_TRAFFIC = ("messages", "numbers", "hops")
_ONLY_IN_FILES = {
    *("numbers_mean", "hops_mean", "regret_standard_error", "regret_tail"),
    *("unsuited", "unranked", "doubt"),
}


def show_plan(plan: StudyPlan) -> None:
    first = plan.points[0]
    say(plan.title, style="bold")
    if len(plan.points) > 1:
        say(f"The first of {len(plan.points):,} points ({point_name(first.values)}):")
    say(first.problem.describe())
    for size in ("n_arms", "n_agents"):
        sizes = {getattr(point.problem, size) for point in plan.points}
        if len(sizes) > 1:
            say(f"Among the points, {size} runs from {min(sizes):,} to {max(sizes):,}.")
    limits = {job.label: job.looks[-1] for job in plan.jobs if job.is_challenger}
    for label, runs in limits.items():
        say(f"{label} plays until its place is decided, or for {runs:,} runs at a point.")
    if plan.archive is None:
        most = max(job.looks[-1] for job in plan.jobs)
        say(f"{sentences.how_many_runs(most, plan.precision)}, from seed {plan.seed}.")
    for text in plan.warnings:
        warn(text)


def show_results(results: StudyResults) -> None:
    _show_points(results)
    if results.study["ranked"] and len(results.points) > 1:
        _show_ranking(results)
    if remarks := [*_remarks(results)]:
        say("\n".join(["", *remarks]))
    if found := findings(results, _MOST_POINTS_WITH_VERDICTS, _MOST_NAMED):
        say("\n".join(["", *found]))
    if imprecise := sentences.imprecise_jobs(results):
        warn(imprecise)
    _warn_of_floor(results)


def _show_points(results: StudyResults) -> None:
    """All rows, if they fit a screen. Or else the user's, and as many leaders as fit beside."""
    metric = results._ranked_metrics[0]
    by_point = [rankings.Standings(jobs, metric) for jobs in results._by_point()]
    jobs = results._planned_jobs()
    title = ""
    if len(jobs) > _ROWS_ON_A_SCREEN:
        users = results._users_policies
        n_leaders = max(1, _ROWS_ON_A_SCREEN // len(by_point) - len(users))
        if results.study["ranked"] and len(by_point) > 1:  # the ranking follows
            n_leaders = 0 if users else 1
        leaders = {job for standings in by_point for job in standings.jobs[:n_leaders]}
        chosen = [job for job in jobs if job in leaders or job.policy in users][:MOST_ROWS]
        title = f"{len(chosen):,} of the {len(jobs):,} rows of summary.csv"
        if n_leaders:
            title += f", with {counted(n_leaders, 'leader')} at each point"
        jobs = chosen
    ranks = {job: rank for standings in by_point for rank, job in enumerate(standings.jobs)}
    jobs.sort(key=lambda job: (job.point, ranks.get(job, len(ranks))))
    if jobs:
        rows = _brief_rows(results._with_jobs(jobs), results._ranked_metrics, by_point)
        n_keys = sum(isinstance(column, UsersColumn) for column in rows[0])
        show_table(readable(rows), title, n_needed=n_keys + _COLUMNS_NEEDED)


def _brief_rows(
    results: Comparison, metrics: Sequence[Metric], by_point: Sequence[rankings.Standings]
) -> Rows:
    """The columns that matter most come first, since a narrow terminal loses the last."""
    summary = tables.summary_rows(results)
    left_out = _ONLY_IN_FILES
    if {row["protocol"] for row in summary} == {"immediate"}:
        left_out = left_out | {"protocol"}
    rows = []
    for job, row in zip(results._jobs, summary, strict=True):
        head = {"policy": job.policy, "runs": job.runs} | _first_metric(job, metrics[0])
        head |= _possible_ranks(job, by_point[job.point])
        head |= {f"{each.name}_mean": float(each.sample(job.result).mean) for each in metrics[1:]}
        shown = {f"{metrics[0].name}_safe_low", f"{metrics[0].name}_safe_high"}
        head["messages_mean"] = row["messages_mean"]
        if len(job.values) > _MOST_KEYS:
            row = {key: row[key] for key in row if not isinstance(key, UsersColumn)}
            row[UsersColumn("point")] = point_name(job.values)
        rows.append(head | {key: row[key] for key in row if key not in left_out | shown})
    return rows


def _first_metric(job: JobResult, metric: Metric) -> dict[str, Any]:
    if metric is REGRET:
        return tables.with_safe_limits("regret", REGRET.safe_interval(job.result))
    band = metric.band(job.result, SAFE)
    mean = {f"{metric.name}_mean": float(band.mean)}
    if metric.kind_of_band(SAFE) != SAFE:
        return mean | {"value_standard_error": float(band.high - band.mean)}
    return mean | {"safe_low": float(band.low), "safe_high": float(band.high)}


def _possible_ranks(job: JobResult, standings: rankings.Standings) -> dict[str, Any]:
    if len(standings.jobs) < 2 or job not in standings.jobs:
        return {"rank_low": ""}
    return rankings.rank_range(standings.place(standings.jobs.index(job)))


def _show_ranking(results: StudyResults) -> None:
    ranking = rankings.ranking_rows(results)
    users = results._users_policies
    rows = [
        _with_traffic(row, results)
        for place, row in enumerate(ranking)
        if place < _LEADERS or row["policy"] in users
    ]
    if rows:
        title = f"Ranking of the {len(ranking)} policies that are ranked at every point"
        show_table(readable(rows), title + (": the leaders" if len(rows) < len(ranking) else ""))


def _with_traffic(row: dict[str, Any], results: StudyResults) -> dict[str, Any]:
    """Where a study also ranks by messages, those take the place of how often a policy is best."""
    traffic = [metric for metric in results._ranked_metrics[1:] if metric.name in _TRAFFIC]
    if not traffic:
        return row
    jobs = [job for job in results._jobs if job.policy == row["policy"]]
    average = fmean(traffic[0].sample(job.result).mean for job in jobs)
    cells = [*row.items()]
    cells[[*row].index("times_best")] = (f"average_{traffic[0].name}", average)
    return dict(cells)


def _remarks(results: StudyResults) -> Iterator[str]:
    """Who has no row, or no rank. The reason is given for the user's own, or if there is one."""
    users = results._users_policies
    rows = tables.summary_rows(results)
    partial = [job.policy for job in results._planned_jobs() if job.runs < job.planned_runs]
    if partial:
        names = sentences.listed([*dict.fromkeys(partial)], _MOST_NAMED)
        yield f"Not ranked for {names}: some runs are missing, and may be the worst."
    for column, words in (("unsuited", "n/a"), ("unranked", "Not ranked")):
        reasons = {(row["policy"], row[column]): None for row in rows if row.get(column)}
        for policy, reason in reasons:
            if policy in users:
                yield f"{words} for {policy}: {reason}"
        others = [*dict.fromkeys(policy for policy, _ in reasons if policy not in users)]
        causes = {reason for policy, reason in reasons if policy not in users}
        if others:
            why = causes.pop() if len(causes) == 1 else "summary.csv says where and why."
            yield f"{words} for {sentences.listed(others, _MOST_NAMED)}: {why}"


def _warn_of_floor(results: StudyResults) -> None:
    hopeless = [jobs for jobs in results._by_point() if _none_beats_the_floor(jobs)]
    if not hopeless:
        return
    places = [f"({point_name(jobs[0].values)})" for jobs in hopeless if jobs[0].values]
    where = f" at {sentences.listed(places, _MOST_NAMED)}" if places else ""
    advice = "Try more runs or a longer horizon."
    if any("alpha" in job.stored["parameters"] for job in hopeless[0] if job.result):
        advice = "Try more runs, a longer horizon or a smaller α, as in --set alpha=0.02."
    margin = f"none is clearly {FLOOR_MARGIN:.0%} better than random pulls"
    warn(f"No policy beats the random floor{where}: {margin}. {advice}")


def _none_beats_the_floor(jobs: Sequence[JobResult]) -> bool:
    played = [job.result for job in jobs if job.result and not job.stored["is_oracle"]]
    return bool(played and played[0].random_regret.any() and not any(map(beats_floor, played)))
