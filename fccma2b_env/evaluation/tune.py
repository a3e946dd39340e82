"""Choosing a policy's parameters on some seeds, and scoring the choice on others."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from fccma2b_env.evaluation.evaluate import judging_metric, new_series
from fccma2b_env.evaluation.guards import caution
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import played
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.definitions import MAX_WRONG, Metric
from fccma2b_env.metrics.ranks import error_among
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.stopping import TUNING_RUNS
from fccma2b_env.metrics.verdicts import UNDECIDED, Difference
from fccma2b_env.policy.declarations import Policy, name_of, why_unsuited
from fccma2b_env.policy.parameters import as_text
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.limits import MAX_RUNS, MAX_SWEEP_POINTS
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds, tuning_seed
from fccma2b_env.reports import formats, sentences, tables
from fccma2b_env.reports.doubts import grid_ends

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """What `tune` found.

    Attributes:
        best: The parameters with the best mean on the tuning seeds.
        result: Their `Result` on seeds that the choice never saw.
        tried: A row for each combination, with its regret on the tuning seeds, and its `verdict`
            against the choice.
    """

    best: dict[str, Any]
    result: Result
    tried: "pd.DataFrame"
    _rows: formats.Rows = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Tuning(best={self.best}, result={self.result})"

    def _repr_html_(self) -> str:
        return formats.as_html(formats.readable(self._rows)) + self.result._repr_html_()


def combinations(grid: Any) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise ValueError(
            f"A grid is a table such as {{'alpha': [0.1, 1]}}; got {checks.shown(grid)}."
        )
    lists = [
        checks.listing(name, values, "values to try", MAX_SWEEP_POINTS)
        for name, values in grid.items()
    ]
    if not 0 < (count := math.prod(map(len, lists))) <= MAX_SWEEP_POINTS:
        raise ValueError(f"A grid needs 1 to {MAX_SWEEP_POINTS:,} combinations; got {count:,}.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]


def refuse_without_direction(record: str, better: str | None) -> None:
    if better is None:
        raise ValueError(
            f"Nothing says whether a higher or a lower {record} is better. Give the policy "
            f'metrics = {{"{record}": "higher"}}, or "lower".'
        )


class NoChoice(ValueError):
    """The metric can judge no candidate."""


class Choice:
    """The first of some candidates with the best mean, and how sure their trials make that."""

    def __init__(
        self, candidates: Sequence[dict[str, Any]], trials: Sequence[Runs], metric: Metric
    ) -> None:
        self._candidates = candidates
        self._trials = trials
        self._metric = metric
        objections = [metric.why_unranked(trial) for trial in trials]
        if all(objections):
            raise NoChoice(f"No candidate can be chosen by {metric.name}. {objections[0]}")
        losses = [metric.sign * metric.sample(trial).mean for trial in trials]
        eligible = [position for position, reason in enumerate(objections) if not reason]
        self.position = min(eligible, key=losses.__getitem__)
        self._against_choice = {
            position: Difference(metric, trial, trials[self.position], error_among(len(trials)))
            for position, trial in enumerate(trials)
            if position != self.position
        }

    def outcomes(self) -> list[dict[str, Any]]:
        """What the tuning table says of each candidate."""
        verdicts = {
            position: "n/a" if any(difference.objections) else difference.verdict
            for position, difference in self._against_choice.items()
        }
        return [
            tables.trial_columns(trial, self._metric, verdicts.get(position))
            for position, trial in enumerate(self._trials)
        ]

    def doubts(self, name: str) -> Iterator[str]:
        chosen = self._candidates[self.position]
        for end in grid_ends(chosen, self._candidates):
            yield (
                f"Tuning {name} chose {end}, at an end of the grid. "
                "Extend the grid, unless that is the parameter's bound."
            )
        close = {
            as_text(self._candidates[position]): difference
            for position, difference in self._against_choice.items()
            if difference.verdict == UNDECIDED and not any(difference.objections)
        }
        if close:
            runs = len(self._trials[self.position].seeds)
            names = sorted(close, key=lambda name: close[name].runs_needed or math.inf)
            needed = close[names[0]].runs_needed
            advice = f" About {needed:,} would rule out ({names[0]})." if needed else ""
            yield (
                f"Tuning {name} chose {as_text(chosen)}, but {counted(runs, 'run')} cannot tell "
                f"that from {sentences.listed([f'({each})' for each in names], 4)}.{advice}"
            )


def tune(
    policy: object,
    problem: Problem | str | None,
    grid: Mapping[str, Sequence[Any]],
    *,
    runs: int = TUNING_RUNS,
    seed: int = 0,
    workers: int = 1,
    metric: str | None = None,
    max_wrong: float = MAX_WRONG,
    **settings: Any,
) -> Tuning:
    """Try every combination of some parameters, and score the best on fresh seeds.

    The score is on the seeds that `evaluate` plays with this `seed` and `runs`, so it pairs with
    other policies' results. The choice is made on as many others. The first of equals wins.

    It warns if the choice is at an end of the grid, or if the runs cannot tell it from another.
    Fewer than 300 runs favour a bold value, whose rare bad run they miss.

    Args:
        policy: A policy or a registered name.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        grid: The values to try, by parameter.
        metric: Whose mean decides: by default the regret plus the cost of any messages. Lower is
            better, but for the scores. A record's name will do, if the policy's `metrics` list it.
        max_wrong: By "last_answer_slot", a candidate is chosen only if its share of wrong answers
            may be this or less.

    Example:
        >>> problem = Problem(n_arms=5, horizon=500)
        >>> tune("aae-lcb", problem, {"alpha": [0.001, 0.1, 30]}).best
        {'alpha': 0.1}
    """
    problem = as_problem(problem, **settings)
    runs = checks.whole("runs", runs, 1, MAX_RUNS)
    workers = checks.whole("workers", workers, 1)
    candidates = _suited_candidates(policy, combinations(grid), problem, seed, runs)
    parameters = [candidate.parameters for candidate in candidates]
    trials = [
        new_series(candidate.policy, problem, tuning_seed(seed), runs, workers, ())
        for candidate in candidates
    ]
    with Workers(workers) as players:
        judge = judging_metric(metric, max_wrong, trials, players)
        refuse_without_direction(judge.name, judge.better)
        choice = Choice(parameters, played(trials, runs, players), judge)
        chosen = candidates[choice.position]
        scoring = new_series(chosen.policy, problem, seed, runs, workers, "even")
        (result,) = played([scoring], runs, players)
    name = policy if isinstance(policy, str) else name_of(policy)
    caution(choice.doubts(name))
    rows = tables.tried_rows(parameters, choice.outcomes())
    return Tuning(chosen.parameters, result, tables.as_frame(rows), rows)


class _Candidate(NamedTuple):
    """One combination of the grid, and the policy that it makes."""

    parameters: dict[str, Any]
    policy: Policy


def _suited_candidates(
    policy: object, grid_points: list[dict[str, Any]], problem: Problem, seed: int, runs: int
) -> list[_Candidate]:
    candidates = [_Candidate(point, as_policy(policy, point)) for point in grid_points]
    seeds = [*run_seeds(tuning_seed(seed), runs).tolist(), *run_seeds(seed, runs).tolist()]
    suited = [
        candidate
        for candidate in candidates
        if not why_unsuited([candidate.policy], problem, seeds)
    ]
    return suited or candidates  # if none suits, evaluating the first says why
