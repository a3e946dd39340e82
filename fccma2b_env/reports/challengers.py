"""When a challenger's place among the baselines is decided."""

from fccma2b_env.reports.comparison import Comparison
from fccma2b_env.reports.rankings import Standings, ranking_of


def decided_jobs(results: Comparison, indices: list[int], error: float) -> list[int]:
    """Those whose policy has one possible rank at their point, and one in the whole ranking."""
    metric = results._ranked_metrics[0]
    by_point = results._by_point()
    decided = []
    for index in indices:
        job = results._jobs[index]
        standings = Standings(by_point[job.point], metric, error)
        is_ranked = job.policy in standings.policies
        if not is_ranked or not standings.place(standings.policies.index(job.policy)).undecided:
            decided.append(index)
    if not decided or len(by_point) == 1:
        return decided
    policies, _, places = ranking_of(results, error)
    unsettled = {policy for policy, place in zip(policies, places, strict=True) if place.undecided}
    return [index for index in decided if results._jobs[index].policy not in unsettled]
