"""A challenger's place among the baselines: whether it is decided, and in words."""

import math
from collections.abc import Iterator, Sequence

from fccma2b_env.metrics.ranks import Place
from fccma2b_env.metrics.stopping import MOST_RUNS
from fccma2b_env.reports.comparison import Comparison, point_name
from fccma2b_env.reports.formats import number, span_text
from fccma2b_env.reports.rankings import Standings, ranking_of
from fccma2b_env.reports.sentences import listed

_MOST_NAMED = 8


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


def labels(results: Comparison) -> list[str]:
    return [*dict.fromkeys(job.policy for job in results._jobs if job.stored["is_challenger"])]


def outcomes(results: Comparison) -> Iterator[str]:
    """Lines on each challenger: at each point, and then over all."""
    if not labels(results):
        return
    metric = results._ranked_metrics[0]
    ranking = ranking_of(results)
    by_point = [Standings(jobs, metric) for jobs in results._by_point()]
    for label in labels(results):
        yield f"\n{label} among the others, by mean {metric.in_words}:"
        for standings in by_point:
            if label in standings.policies:
                yield from _at_a_point(standings, standings.policies.index(label))
        if label in ranking.policies and len(by_point) > 1:
            place = ranking.places[ranking.policies.index(label)]
            yield f"Over all points: {_rank(place, ranking.policies)}."
            yield from _rivals(place, ranking.policies)
        elif label not in ranking.policies:
            yield "It has no rank over all points: it is an oracle, or is not ranked at some."
    yield "These verdicts are corrected for one policy's pairs; differences() corrects for all."


def _at_a_point(standings: Standings, one: int) -> Iterator[str]:
    job = standings.jobs[one]
    place = standings.place(one)
    mean = number(standings.metric.sample(job.result).mean)
    point = point_name(job.values) or "Here"
    yield f"{point}: {_rank(place, standings.policies)}, with {mean} in {job.runs:,} runs."
    yield from _rivals(place, standings.policies)
    if doubted := [
        standings.policies[rival] for rival in place.beats if standings.jobs[rival].doubt
    ]:
        yield f"  Of those that it beats, tuning was in doubt about {listed(doubted, 3)}."
    needed = {
        rival: standings.difference(one, rival).runs_needed_alone or math.inf
        for rival in place.undecided
    }
    in_reach = sorted(
        (rival for rival, runs in needed.items() if runs <= MOST_RUNS), key=needed.__getitem__
    )
    if in_reach:
        names = listed([standings.policies[rival] for rival in in_reach], _MOST_NAMED)
        yield f"  About {needed[in_reach[-1]]:,} runs would settle {names}."
    if len(in_reach) < len(needed):
        rest = "the rest" if in_reach else "that"
        yield f"  To settle {rest} would take over {MOST_RUNS:,} runs, or more of the rivals'."


def _rank(place: Place, policies: Sequence[str]) -> str:
    return f"rank {span_text(place.best_rank, place.worst_rank)} of {len(policies)}"


def _rivals(place: Place, policies: Sequence[str]) -> Iterator[str]:
    """The nearest in rank are named first."""
    for words, rivals in (
        ("It loses to", place.loses_to[::-1]),
        ("It beats", place.beats),
        ("The runs cannot tell it from", place.undecided),
    ):
        if rivals:
            yield f"  {words} {listed([policies[rival] for rival in rivals], _MOST_NAMED)}."
