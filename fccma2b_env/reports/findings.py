"""What a study found, in sentences: about the user's policies, or else about each leader."""

import math
from collections.abc import Iterator, Sequence

from fccma2b_env.metrics.ranks import Place
from fccma2b_env.metrics.stopping import MOST_RUNS
from fccma2b_env.metrics.verdicts import UNDECIDED
from fccma2b_env.reports.comparison import Comparison, point_name
from fccma2b_env.reports.formats import span_text
from fccma2b_env.reports.rankings import Standings, ranking_of
from fccma2b_env.reports.sentences import listed, verdict

_MOST_POINTS_IN_FULL = 3
_MOST_POINTS_WITH_NAMES = 5  # beyond that, rivals are only counted


def findings(results: Comparison, most_points: int, most_named: int) -> list[str]:
    metric = results._ranked_metrics[0]
    by_point = [Standings(jobs, metric) for jobs in results._by_point()[:most_points]]
    by_point = [standings for standings in by_point if len(standings.jobs) > 1]
    subjects = results._users_policies
    found = [line for label in subjects for line in _about(label, results, by_point, most_named)]
    found = [*dict.fromkeys(found)]  # two of the user's may have the same verdict
    found = found or [*_about_leaders(by_point, most_named)]
    if found and len(results.points) > most_points:
        found.append(f"That is for the first {most_points} of {len(results.points):,} points.")
    return found


def _at(standings: Standings, sentence: str) -> str:
    point = point_name(standings.jobs[0].values)
    return f"{point}: {sentence}" if point else sentence


def _names(policies: Sequence[str], positions: Sequence[int], most: int) -> str:
    return listed([policies[position] for position in positions], most)


def _doubts(standings: Standings, beaten: Sequence[int]) -> str:
    doubted = [rival for rival in beaten if standings.jobs[rival].doubt]
    if not doubted:
        return ""
    return f" Tuning was in doubt about {_names(standings.policies, doubted, 3)}."


def _about_leaders(by_point: list[Standings], most_named: int) -> Iterator[str]:
    is_brief = len(by_point) > _MOST_POINTS_IN_FULL
    for standings in by_point:
        policies = standings.policies
        place = standings.place(0)
        lead = f"On mean {standings.metric.in_words}, {policies[0]}"
        if is_brief and place.undecided:
            close = _names(policies, place.undecided, most_named)
            yield _at(standings, f"{lead} leads, but the runs cannot tell it from {close}.")
        elif place.beats:
            beats_all = len(place.beats) == len(policies) - 1 > most_named
            beaten = "all others" if beats_all else _names(policies, place.beats, most_named)
            yield _at(standings, f"{lead} beats {beaten}.{_doubts(standings, place.beats)}")
        if not is_brief:
            yield from _close_neighbours(standings, 3 if len(by_point) == 1 else 1)


def _close_neighbours(standings: Standings, most: int) -> Iterator[str]:
    """The first few neighbours in rank that cannot be told apart."""
    policies = standings.policies
    differences = {one: standings.difference(one, one + 1) for one in range(len(policies) - 1)}
    close = [one for one, difference in differences.items() if difference.verdict == UNDECIDED]
    for one in close[:most]:
        yield _at(standings, verdict(policies[one], policies[one + 1], differences[one]))


def _about(
    label: str, results: Comparison, by_point: list[Standings], most_named: int
) -> Iterator[str]:
    """Its place at each point, and then over all."""
    by_point = [standings for standings in by_point if label in standings.policies]
    for standings in by_point:
        one = standings.policies.index(label)
        place = standings.place(one)
        if len(by_point) > _MOST_POINTS_WITH_NAMES:
            sentence = _counted_place_of(label, place)
        else:
            sentence = _place_of(label, place, standings.policies, most_named)
        yield _at(standings, sentence + _doubts(standings, place.beats) + _outlook(standings, one))
        if len(by_point) <= _MOST_POINTS_IN_FULL:
            best = 1 if one == 0 else 0
            difference = standings.difference(one, best)
            yield _at(standings, verdict(label, standings.policies[best], difference))
    if len(by_point) > 1 and results.study["ranked"]:
        policies, _, places = ranking_of(results)
        if label in policies and len(policies) > 1:
            overall = _place_of(label, places[policies.index(label)], policies, most_named)
            yield f"Over all points, {overall}"


def _place_of(label: str, place: Place, policies: Sequence[str], most_named: int) -> str:
    """The rivals that are nearest in rank are named first."""
    rank = span_text(place.best_rank, place.worst_rank)
    sentences = [f"{label} has rank {rank} of {len(policies)}."]
    for words, rivals in (
        ("It loses to", place.loses_to[::-1]),
        ("It beats", place.beats),
        ("The runs cannot tell it from", place.undecided),
    ):
        if rivals:
            sentences.append(f"{words} {_names(policies, rivals, most_named)}.")
    return " ".join(sentences)


def _counted_place_of(label: str, place: Place) -> str:
    return (
        f"{label} beats {len(place.beats)}, loses to {len(place.loses_to)}, and cannot be told "
        f"from {len(place.undecided)}."
    )


def _outlook(standings: Standings, one: int) -> str:
    """What more runs of this policy alone would settle, where its rivals' runs ship."""
    undecided = standings.place(one).undecided
    if not (undecided and standings.jobs[one].stored["is_challenger"]):
        return ""
    needed = [standings.difference(one, rival).runs_needed_alone or math.inf for rival in undecided]
    in_reach = [runs for runs in needed if runs <= MOST_RUNS]
    if not in_reach:
        return " More of its runs alone would not settle that."
    which = "that" if len(in_reach) == len(needed) else f"{len(in_reach)} of those"
    return f" About {max(in_reach):,} runs would settle {which}."
