"""Verdicts in plain words."""

from collections.abc import Sequence

from fccma2b_env.metrics.definitions import REGRET, SAFE
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.stopping import is_precise, runs_for_precision
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, Difference
from fccma2b_env.problem.description import counted
from fccma2b_env.reports.comparison import Comparison, point_name
from fccma2b_env.reports.formats import number
from fccma2b_env.reports.rankings import Standings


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


def verdicts(results: Comparison, most_points: int) -> list[str]:
    metric = results._ranked_metrics[0]
    points = results._by_point()[:most_points]
    most = 3 if len(points) == 1 else 1
    return [each for jobs in points for each in _at_a_point(Standings(jobs, metric), most)]


def _at_a_point(standings: Standings, most: int) -> list[str]:
    """Whom the leader beats, and the first few neighbours in rank that cannot be told apart."""
    policies = standings.policies
    found = []
    if len(policies) < 2:
        return []
    beats = standings.place(0).beats
    if beaten := [policies[rival] for rival in beats]:
        rivals = "all others" if len(beaten) == len(policies) - 1 > 3 else listed(beaten, 4)
        found.append(f"On mean {standings.metric.in_words}, {policies[0]} beats {rivals}.")
        if doubted := [policies[rival] for rival in beats if standings.jobs[rival].doubt]:
            found[-1] += f" Tuning was in doubt about {listed(doubted, 3)}."
    neighbours = {one: standings.difference(one, one + 1) for one in range(len(policies) - 1)}
    close = [one for one, difference in neighbours.items() if difference.verdict == UNDECIDED]
    found += [verdict(policies[one], policies[one + 1], neighbours[one]) for one in close[:most]]
    point = point_name(standings.jobs[0].values)
    return [f"{point}: {sentence}" if point else sentence for sentence in found]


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
