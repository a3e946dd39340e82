"""The metrics that tables and figures show: attributes of `Runs`, records, and payoffs' totals."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.metrics.runs import TOTAL, Runs
from fccma2b_env.metrics.statistics import (
    ERROR,
    Imagined,
    Interval,
    Sample,
    safe_interval,
    sample_of,
    standard_error,
)
from fccma2b_env.problem import checks

SAFE, STANDARD_ERROR = BANDS = ("safe", "standard_error")
BAND_WORDS = {SAFE: "safe 95% interval", STANDARD_ERROR: "standard error"}
MAX_WRONG = 0.05  # the share of wrong answers that a ranking by their speed allows, by default
_LEAST_SHARE = 1 / 3  # of the floor: about what a run loses that stays on one of many wrong arms


def _imagined_share(runs: Runs) -> float:
    """What the imagined run loses, as a share of the floor: at least what a locked run does."""
    if runs.locked_share is not None:
        return max(_LEAST_SHARE, float(runs.locked_share[0]))
    if runs._has("pulls") and (n_arms := np.shape(runs.pulls)[1]) > 1:  # type: ignore[arg-type]
        return max(_LEAST_SHARE, 2 / (n_arms - 1))  # right for uniform or evenly spaced means
    return _LEAST_SHARE


def _of_regret(runs: Runs) -> Imagined:
    floor = abs(runs.random_regret.mean())
    low = -_LEAST_SHARE * floor if runs._may_be_negative else 0.0
    return Imagined(low, _imagined_share(runs) * floor)


def _of_regret_with_cost(runs: Runs) -> Imagined:
    low, high = _of_regret(runs)
    return Imagined(low, high + runs.cost.mean())


def _of_one_agents_regret(runs: Runs) -> Imagined:
    """An agent bears as much of the imagined run as the worst agent bears of the real ones."""
    low, high = _of_regret(runs)
    total = runs.regret.sum()
    share = runs.worst_agent_regret.sum() / total if total > 0 and low == 0 else 1.0
    return Imagined(share * low, share * high)


def _of_score(runs: Runs) -> Imagined:
    return Imagined(1 - _imagined_share(runs), 1 + _LEAST_SHARE if runs._may_be_negative else 1.0)


def _of_score_with_cost(runs: Runs) -> Imagined:
    low, high = _of_score(runs)
    return Imagined(low - runs.cost.sum() / max(runs.random_regret.sum(), 1e-300), high)


def _of_simple_regret(runs: Runs) -> Imagined:
    """At worst, every answer is as poor as a random pull, or as the second-best arm."""
    if not runs._has("pulls"):
        return Imagined(0.0, 1.0)
    mean_gap = abs(runs.random_regret.sum()) / max(1, np.sum(runs.pulls))  # type: ignore[arg-type]
    return Imagined(0.0, max(1.0, _imagined_share(runs)) * mean_gap)


def _of_share(runs: Runs) -> Imagined:
    return Imagined(0.0, 1.0)


def _of_slot(runs: Runs) -> Imagined:
    return Imagined(1.0, float(runs.slots[-1]))


class Metric(NamedTuple):
    """One number for each run.

    Attributes:
        curve: The array that has it at each checkpoint.
        imagines: What its safe interval imagines. Without a plausible limit it has no such
            interval, and shows its standard error.
        better: "lower" or "higher"; None for a record that declares neither.
        if_nan: Why a run may have no value.
        max_wrong: It ranks only policies whose share of wrong answers may be this or less.
    """

    name: str
    title: str
    curve: str | None = None
    imagines: Callable[[Runs], Imagined] | None = None
    better: str | None = "lower"
    is_record: bool = False
    if_nan: str = "it was not recorded"
    max_wrong: float | None = None

    @property
    def in_words(self) -> str:
        return self.name if self.is_record else self.name.replace("_", " ")

    @property
    def is_total(self) -> bool:
        """Whether it is one of a payoff's own."""
        return self.is_record and self.curve is not None

    @property
    def sign(self) -> int:
        """Times this, lower is better."""
        return -1 if self.better == "higher" else 1

    def of(self, runs: Runs | None) -> Any:
        """One value for each run; NaN where it has none. A record's is its agents' mean."""
        if runs is None:
            return np.empty(0)
        if self.is_record:
            values = _records(runs).get(self.name)
        else:
            values = getattr(runs, self.name) if runs._has(self.name) else None
        if values is None:
            return np.full(len(runs.seeds), np.nan)
        if not self.is_record:
            return values
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.nanmean(values, axis=1)

    def sample(self, runs: Runs | None) -> Sample:
        """No run is left out, so one without a value makes it all NaN."""
        return sample_of(self.of(runs))

    def why_missing(self, runs: Runs) -> str | None:
        """A sentence, if some run has no value."""
        if not (count := int(np.isnan(self.of(runs)).sum())):
            return None
        return f"It has no {self.in_words} in {count:,} of {len(runs.seeds):,} runs: {self.if_nan}."

    def why_unranked(self, runs: Runs) -> str | None:
        """A sentence, if this metric cannot judge these runs."""
        if reason := self.why_missing(runs):
            return reason
        if self.max_wrong is None or self.max_wrong == 1:
            return None
        if reason := WRONG.why_missing(runs):
            return reason
        wrong = WRONG.safe_interval(runs)
        if not wrong.low > self.max_wrong:
            return None
        return (
            f"{wrong.mean:.0%} of its answers are wrong, clearly more than "
            f"max_wrong={self.max_wrong:g} allows."
        )

    def imagined(self, runs: Runs | None, sample: Sample) -> Imagined:
        if runs is not None and self.imagines is not None:
            return self.imagines(runs)
        if runs is not None and self.is_record and runs._has(TOTAL + self.name):
            # As for regret: from the best run, it falls as a locked run does towards random pulls.
            best = sample.most if self.better == "higher" else sample.least
            worst = best + _imagined_share(runs) * (runs.random_totals[self.name] - best)
            return Imagined(np.minimum(sample.least, worst), np.maximum(sample.most, worst))
        return Imagined(sample.least, sample.most)

    def safe_interval(self, runs: Runs | None, error: float = ERROR) -> Interval:
        sample = self.sample(runs)
        return safe_interval(sample, self.imagined(runs, sample), error)

    def kind_of_band(self, asked: str) -> str:
        return STANDARD_ERROR if self.imagines is None else asked

    def band(self, runs: Runs | None, kind: str) -> Interval:
        """At the horizon."""
        sample = self.sample(runs)
        return band_of(sample, self.imagined(runs, sample), self.kind_of_band(kind))

    def curve_band(self, runs: Runs, kind: str) -> Interval:
        """At each checkpoint. The imagined run grows in step with the slots."""
        sample = runs._curve_sample(self.curve or "")
        low, high = self.imagined(runs, sample)
        elapsed = runs.slots / runs.slots[-1]
        return band_of(sample, Imagined(low * elapsed, high * elapsed), self.kind_of_band(kind))


def band_of(sample: Sample, imagined: Imagined, kind: str) -> Interval:
    if kind == SAFE:
        return safe_interval(sample, imagined)
    margin = standard_error(sample)
    return Interval(sample.mean, sample.mean - margin, sample.mean + margin)


_NO_LOSS = "random pulls lose nothing there"
_NO_ANSWER = "an agent without running totals gave no answer, or the payoff has no best arm"

REGRET = Metric("regret", "Regret", "regret_curve", _of_regret)
REGRET_WITH_COST = Metric(
    "regret_with_cost", "Regret with the cost of messages", imagines=_of_regret_with_cost
)
WORST_AGENT = Metric(
    "worst_agent_regret", "Worst agent's regret", "worst_agent_curve", _of_one_agents_regret
)
WRONG = Metric("wrong", "Share of wrong answers", imagines=_of_share, if_nan=_NO_ANSWER)
METRICS = {
    metric.name: metric
    for metric in (
        REGRET,
        Metric("honest_regret", "Honest agents' regret", imagines=_of_regret),
        Metric("random_regret", "Regret of random pulls"),
        Metric("messages", "Messages", "message_curve"),
        Metric("cost", "Cost of messages"),
        Metric("numbers", "Numbers sent"),
        Metric("hops", "Links crossed"),
        WORST_AGENT,
        REGRET_WITH_COST,
        Metric("score", "Score", imagines=_of_score, better="higher", if_nan=_NO_LOSS),
        Metric(
            "score_with_cost",
            "Score with the cost of messages",
            imagines=_of_score_with_cost,
            better="higher",
            if_nan=_NO_LOSS,
        ),
    )
}
# Tables show these only where some policy gives answers.
ANSWER_METRICS = {
    metric.name: metric
    for metric in (
        Metric("simple_regret", "Simple regret", imagines=_of_simple_regret, if_nan=_NO_ANSWER),
        WRONG,
        Metric(
            "last_answer_slot", "Slot of the last answer", imagines=_of_slot, max_wrong=MAX_WRONG
        ),
    )
}
_OURS = METRICS | ANSWER_METRICS


def default_metric(messages_cost: bool) -> Metric:
    """The regret with cost, which is called the regret where messages are free."""
    return REGRET_WITH_COST if messages_cost else REGRET


def agent_bands(runs: Runs, kind: str) -> list[Interval]:
    """Of each agent's regret."""
    bands = band_of(sample_of(runs.agent_regret), _of_one_agents_regret(runs), kind)
    return [Interval(*own) for own in zip(*bands, strict=True)]


def _records(runs: Runs) -> dict[str, Any]:
    """Tables treat a payoff's total as a record that one agent has made."""
    if not runs._has("records"):
        return {}
    return runs.records | {name: curves[:, -1:] for name, curves in runs.totals.items()}


def agreed_directions(declarations: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """By record, whether higher or lower is better, from all that is declared."""
    directions: dict[str, str] = {}
    for declared in declarations:
        for name, better in declared.items():
            if directions.setdefault(name, better) != better:
                raise ValueError(
                    f"Some metrics call a higher {name} better, and others a lower one."
                )
    return directions


def records_of(results: Iterable[Runs | None]) -> dict[str, Metric]:
    played = [runs for runs in results if runs]
    directions = agreed_directions(runs._directions for runs in played)
    names = sorted({name for runs in played for name in _records(runs)} | directions.keys())
    totals = {name for runs in played if runs._has("totals") for name in runs.totals}
    return {
        name: _record(name, directions.get(name), TOTAL + name if name in totals else None)
        for name in names
    }


def _record(name: str, better: str | None, curve: str | None = None) -> Metric:
    return Metric(name, name, curve, better=better, is_record=True, if_nan="no agent recorded it")


def metrics_of(results: Iterable[Runs | None]) -> dict[str, Metric]:
    """Ours, and the records of these results. One that has a name of ours is `record_NAME`."""
    records = records_of(results).items()
    return {f"record_{name}" if name in _OURS else name: each for name, each in records} | _OURS


def metric_named(name: Any, results: Iterable[Runs | None], max_wrong: float = MAX_WRONG) -> Metric:
    metrics = _OURS if isinstance(name, str) and name in _OURS else metrics_of(results)
    metric = metrics[checks.choice("metric", name, metrics)]
    return metric if metric.max_wrong is None else metric._replace(max_wrong=max_wrong)


def ranked_metric(name: Any, directions: dict[str, str], max_wrong: float) -> Metric:
    """One that a study may rank by: a loss of ours, or a record that has a direction."""
    losses = [each for each, metric in _OURS.items() if metric.better == "lower"]
    if checks.choice("ranked metric", name, [*losses, *directions]) in losses:
        return metric_named(name, (), max_wrong)
    return _record(name, directions[name])
