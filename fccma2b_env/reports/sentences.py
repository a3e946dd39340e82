"""Verdicts in plain words."""

from collections.abc import Sequence

from fccma2b_env.metrics.definitions import REGRET, SAFE
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.stopping import is_precise, runs_for_precision
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, Difference
from fccma2b_env.problem.description import counted
from fccma2b_env.reports.comparison import Comparison
from fccma2b_env.reports.formats import number


def listed(names: Sequence[str], most: int = 100) -> str:
    """As in "a, b and c"."""
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} others"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def verdict(one: str, other: str, difference: Difference) -> str:
    """Whose mean is better, or what it would take to tell; and who wins the typical run."""
    metric = difference.metric
    for name, objection in zip((one, other), difference.objections, strict=True):
        if objection:
            return f"On mean {metric.in_words}, {name} cannot be judged. {objection}"
    typical = _typical_run(one, other, difference)
    if difference.verdict == UNDECIDED:
        return (
            f"On mean {metric.in_words}, {counted(difference.runs, 'run')} cannot tell {one} from "
            f"{other}: {typical}; {_what_it_takes(difference)}."
        )
    winner, loser = (one, other) if difference.verdict == BETTER else (other, one)
    least, most = sorted(map(abs, difference.safe[1:]))
    spread = f"safely by {number(least)} to {number(most)}"
    if metric.kind_of_band(SAFE) != SAFE:
        spread = f"standard error {number(difference.standard_error)}"
    beats = "beats" if metric.better else "is lower than"
    return (
        f"On mean {metric.in_words}, {winner} {beats} {loser} by "
        f"{number(abs(difference.safe.mean))} ({spread}); {typical}."
    )


def _typical_run(one: str, other: str, difference: Difference) -> str:
    n_ahead = difference.n_ahead
    n_behind = difference.n_behind
    runs = counted(difference.runs, "run")
    ahead, behind = ("ahead", "behind") if difference.metric.better else ("lower", "higher")
    if n_ahead == n_behind == 0:
        return "they tie in every run"
    if difference.typical_verdict == UNDECIDED:
        return (
            f"{one} is {ahead} in {n_ahead:,} and {behind} in {n_behind:,} of {runs}, which may be "
            "chance"
        )
    leader = one if n_ahead > n_behind else other
    return f"{leader} is {ahead} in {max(n_ahead, n_behind):,} of {runs}"


def _what_it_takes(difference: Difference) -> str:
    if difference.runs < 2:
        return "the means need more runs"
    if (needed := difference.runs_needed) is None:
        return "the means are too close for more runs to help"
    return f"the means need about {needed:,} runs"


def how_many_runs(runs: int, precision: float | None) -> str:
    if precision is None:
        return f"{counted(runs, 'run')} of each policy"
    return f"Each policy to a precision of {precision * 100:g}%, in at most {counted(runs, 'run')}"


def imprecise_jobs(results: Comparison) -> str | None:
    """Of those that played all of a study's runs, and still lack its precision."""
    precision = results.study["precision"]
    looks = results.study["looks"]
    if precision is None:
        return None
    jobs = [
        job
        for job in results._jobs
        if job.runs == job.stored["looks"][-1]
        and looks[job.policy][-1] == results.study["runs"]  # or its author has capped it
        and job.played._has("agent_regret")  # more of an archive's runs cannot be had
        and not job.stored["is_challenger"]
        and not job.stored["is_oracle"]
        and not is_precise(job.played, precision)
    ]
    if not jobs:
        return None
    others = f" Nor did {counted(len(jobs) - 1, 'other row')}." if len(jobs) > 1 else ""
    return short_of_precision(jobs[0].name, jobs[0].played, precision) + others


def short_of_precision(name: str, runs: Runs, precision: float) -> str:
    mean, low, high = REGRET.safe_interval(runs)
    needed = runs_for_precision(runs, precision)
    outlook = "" if needed is None else f" About {needed:,} runs would reach it."
    return (
        f"{name} did not reach the precision of {precision * 100:g}% in "
        f"{counted(len(runs.seeds), 'run')}: its mean regret is {number(mean)}, with a safe "
        f"interval of {number(low)} to {number(high)}.{outlook}"
    )
