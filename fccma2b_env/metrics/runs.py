"""The arrays of some runs of one policy on one problem."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.metrics.statistics import Sample, sample_of

TOTAL = "total of "  # and a name: the curve of a payoff's metric


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Arrays with one row for each run. One that an earlier version did not record is None there.

    Attributes:
        seeds: The episodes' seeds. `reset(seed=seeds[r])` and `make_agents` replay run r.
        regret: Pseudo-regret at the horizon.
        agent_regret: The same, runs × M.
        regret_curve: Regret so far, runs × `slots`.
        slots: The checkpoints of the curves; the last is the horizon.
        messages: Transmissions to one agent each.
        cost: What the messages cost; it is no part of the regret.
        honest_regret: The regret of the agents that are not malicious.
        random_regret: The floor: what uniformly random pulls lose, in expectation, in that run.
        numbers: The numbers in the messages.
        hops: The links on the messages' routes.
        message_curve: Messages so far, runs × `slots`.
        worst_agent_curve: The largest regret of any one agent so far, runs × `slots`.
        pulls: The team's pulls, runs × K.
        records: By name, runs × M: each agent's last `context.record`, or NaN.
        answers: The arm that each agent recommended, or −1; runs × M.
        answer_slots: The slot in which it did, or −1.
        simple_regret: The answers' mean gap. For a missing one, the best-looking arm stands in.
        wrong: The share of those that are not a best arm.
        last_answer_slot: The slot by which every agent had answered, or else the horizon.
        regret_fell: Whether a payoff made some slot's regret negative.
        locked_share: What a run on this problem loses if it stays on the second-best arm, as a
            share of the floor. Safe intervals imagine such a run.
        earned: The sum of each agent's rewards, observed or not; runs × M.
        totals: By name, runs × `slots`: each of a payoff's own metrics so far.
        random_totals: By name, what those come to under random pulls. Verdicts imagine a run that
            falls towards that.
    """

    __slots__ = ("__dict__", "__weakref__", "_declared")  # the last is no part of the runs

    seeds: NDArray[np.int64]
    regret: NDArray[np.float64]
    agent_regret: NDArray[np.float64]
    regret_curve: NDArray[np.float64]
    slots: NDArray[np.int64]
    messages: NDArray[np.int64]
    cost: NDArray[np.float64]
    honest_regret: NDArray[np.float64]
    random_regret: NDArray[np.float64]
    numbers: NDArray[np.int64] | None = None
    hops: NDArray[np.int64] | None = None
    message_curve: NDArray[np.int64] | None = None
    worst_agent_curve: NDArray[np.float64] | None = None
    pulls: NDArray[np.int64] | None = None
    records: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    answers: NDArray[np.int64] | None = None
    answer_slots: NDArray[np.int64] | None = None
    simple_regret: NDArray[np.float64] | None = None
    wrong: NDArray[np.float64] | None = None
    last_answer_slot: NDArray[np.int64] | None = None
    regret_fell: NDArray[np.bool_] | None = None
    locked_share: NDArray[np.float64] | None = None
    earned: NDArray[np.float64] | None = None
    totals: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    random_totals: dict[str, float] = field(default_factory=dict)

    @property
    def worst_agent_regret(self) -> NDArray[np.float64]:
        """The largest regret of any one agent that is no server."""
        if self.worst_agent_curve is None:
            return self.agent_regret.max(axis=1)
        return self.worst_agent_curve[:, -1]

    @property
    def regret_with_cost(self) -> NDArray[np.float64]:
        return self.regret + self.cost

    @property
    def score(self) -> NDArray[np.float64]:
        """1 − regret / random_regret: 1 is perfect, and 0 is random. NaN if no pull can lose."""
        return self._scored(self.regret)

    @property
    def score_with_cost(self) -> NDArray[np.float64]:
        """The same with the cost of the messages added to the regret."""
        return self._scored(self.regret_with_cost)

    def _scored(self, loss: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 - loss / np.where(self.random_regret > 0, self.random_regret, np.nan)

    @property
    def _directions(self) -> dict[str, str]:
        """By record, whether the policy calls a higher or a lower value better."""
        return getattr(self, "_declared", {})

    def _with_directions(self, directions: dict[str, str]) -> Self:
        object.__setattr__(self, "_declared", directions)
        return self

    def _with_locked_share(self, share: float | None) -> Self:
        """For runs that were stored without it."""
        if share is not None:
            vars(self)["locked_share"] = np.full(len(self.seeds), share)
        return self

    def _has(self, array: str) -> bool:
        """Whether tables and figures can use an array."""
        if array.startswith(TOTAL):
            return array.removeprefix(TOTAL) in self.totals
        return getattr(self, array) is not None

    @property
    def _has_answers(self) -> bool:
        return self._has("answers") and bool((np.asarray(self.answers) >= 0).any())

    @property
    def _may_be_negative(self) -> bool:
        """Whether regret can be, as far as these runs show."""
        has_fallen = self.regret_fell is not None and self.regret_fell.any()
        return bool(has_fallen or (self.regret < 0).any())

    def _curve_sample(self, curve: str) -> Sample:
        if curve.startswith(TOTAL):
            return sample_of(self.totals[curve.removeprefix(TOTAL)])
        return sample_of(getattr(self, curve))

    def _holds(self, runs: "Runs") -> bool:
        """Whether some runs are among these, bit for bit."""
        return are_equal(in_order_of(self, runs.seeds), runs)


AnyRuns = TypeVar("AnyRuns", bound=Runs)
BY_NAME = ("records", "totals", "random_totals")
PER_RUN = tuple(
    each.name for each in dataclasses.fields(Runs) if each.name not in ("slots", *BY_NAME)
)
_OF_THE_PROBLEM = ("random_regret", "locked_share")


def _recorded(parts: Sequence[Runs]) -> list[str]:
    return [name for name in PER_RUN if all(getattr(part, name) is not None for part in parts)]


def _record(runs: Runs, name: str) -> NDArray[np.float64]:
    return runs.records.get(name, np.full(runs.agent_regret.shape, np.nan))


def joined(parts: Sequence[AnyRuns]) -> AnyRuns:
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _recorded(parts)
    }
    names = sorted({name for part in parts for name in part.records})
    records = {name: np.concatenate([_record(part, name) for part in parts]) for name in names}
    totals = {
        name: np.concatenate([part.totals[name] for part in parts]) for name in parts[0].totals
    }
    columns["random_totals"] = parts[0].random_totals
    return type(parts[0])(slots=parts[0].slots, records=records, totals=totals, **columns)


def in_order_of(runs: AnyRuns, seeds: Any) -> AnyRuns:
    """The runs that have these seeds, once each and in this order."""
    if np.array_equal(runs.seeds, seeds):
        return runs
    rows = {seed: row for row, seed in enumerate(runs.seeds.tolist())}
    order = [rows[seed] for seed in np.asarray(seeds).tolist() if seed in rows]
    columns = {name: getattr(runs, name)[order] for name in _recorded([runs])}
    records = {name: values[order] for name, values in runs.records.items()}
    totals = {name: curves[order] for name, curves in runs.totals.items()}
    columns["random_totals"] = runs.random_totals
    return type(runs)(slots=runs.slots, records=records, totals=totals, **columns)


def are_equal(one: Runs, other: Runs) -> bool:
    """Bit for bit, in all that the policy has played."""
    names = [name for name in _recorded([one, other]) if name not in _OF_THE_PROBLEM]
    pairs = [(getattr(one, name), getattr(other, name)) for name in names]
    pairs += [(_record(one, name), _record(other, name)) for name in one.records | other.records]
    if one.totals.keys() != other.totals.keys():
        return False
    pairs += [(curves, other.totals[name]) for name, curves in one.totals.items()]
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
