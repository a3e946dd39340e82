"""The recorded outcomes of an arm, from which its rewards are resampled."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks


class Outcomes(NamedTuple):
    """Distinct values in rising order, and how often each was recorded."""

    values: NDArray[np.float64]
    counts: NDArray[np.int64]

    @property
    def mean(self) -> float:
        return min(1.0, float((self.values * self.counts).sum() / self.counts.sum()))


def checked_outcomes(setting: str, given: object) -> Outcomes:
    """Outcomes from a list of values, or from a mapping with `values` and `counts`."""
    if isinstance(given, Outcomes):
        given = given._asdict()
    if not isinstance(given, Mapping):
        distinct, times = np.unique(checks.array(setting, given, 1, 0, 1), return_counts=True)
        return Outcomes(checks.frozen(distinct), checks.frozen(times.astype(np.int64)))
    if set(given) != {"values", "counts"}:
        raise ValueError(f"{setting} must be a list of values, or have the keys values and counts.")
    values = checks.array(f"{setting}.values", given["values"], 1, 0, 1)
    counts = checks.array(f"{setting}.counts", given["counts"], 1, 1, 2**53, integral=True)
    if len(values) != len(counts):
        raise ValueError(f"{setting} has {len(values)} values and {len(counts)} counts.")
    if (values[1:] < values[:-1]).any():
        order = values.argsort(kind="stable")
        values = checks.frozen(values[order])
        counts = checks.frozen(counts[order])
    return Outcomes(values, counts)


def with_plain_outcomes(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings, with each arm's outcomes as a table."""
    plain = dict(settings)
    if "outcomes" in plain:
        plain["outcomes"] = _as_tables(plain["outcomes"])
    if "outcomes" in plain.get("vary", ()):
        options = [*map(_as_tables, plain["vary"]["outcomes"])]
        plain["vary"] = {**plain["vary"], "outcomes": options}
    return plain


def _as_tables(arms: Sequence[Outcomes] | None) -> list[dict[str, Any]] | None:
    return None if arms is None else [arm._asdict() for arm in arms]
