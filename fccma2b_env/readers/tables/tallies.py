"""From rows to settings: each arm's rewards, and each agent's local arms and rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables import cells
from fccma2b_env.readers.tables.columns import Labels


class Records(NamedTuple):
    """One entry for each row: an outcome in [0, 1], or successes if there are trials."""

    arms: list[Labels]
    agents: list[Labels]  # empty if the table names none
    values: NDArray[np.float64]
    trials: NDArray[np.float64] | None = None


def tally(records: Records, minimize: bool, notes: Notes) -> dict[str, Any]:
    arms = _joined(records.arms, "arm", notes)
    values, trials = records.values, records.trials
    if minimize:
        np.subtract(1 if trials is None else trials, values, out=values)
        notes.add("A lower outcome is better, so the reward is 1 − outcome.")
    settings: dict[str, Any] = {"arm_labels": arms.names}
    if records.agents:
        settings |= _holdings(_joined(records.agents, "agent", notes), arms, trials)
        notes.add("An agent's local arms are those that it used; its rate follows its volume.")

    binary = trials is not None or bool(((values == 0) | (values == 1)).all())
    if binary or len(values) == len(arms.names):
        if not binary:  # resampling one value would give rewards without any noise
            notes.add("Each arm has one row, so its outcome is taken as its mean.")
        means = np.bincount(arms.codes, values) / np.bincount(arms.codes, trials)
        return settings | {"means": means}
    ends = np.bincount(arms.codes).cumsum()
    return settings | {"outcomes": np.split(values[arms.codes.argsort(kind="stable")], ends[:-1])}


def _joined(columns: Sequence[Labels], role: str, notes: Notes) -> Labels:
    """One label for each combination that occurs, numbered in natural order.

    Sorting makes the problem the same in whatever order the rows were saved.
    """
    codes = np.zeros(len(columns[0].codes), dtype=np.int32)
    parts: list[tuple[str, ...]] = [()]
    for column in columns:
        _warn_of_lookalikes(column.used(), role, notes)
        size = len(column.names)
        pairs = codes * np.int64(size) + column.codes
        distinct = np.unique(pairs)
        codes = distinct.searchsorted(pairs).astype(np.int32)
        parts = [(*parts[pair // size], column.names[pair % size]) for pair in distinct.tolist()]
    names = ["/".join(own) for own in parts]
    if len(set(names)) < len(names):  # "a/b", "c" and "a", "b/c"
        names = list(map(repr, parts))
    order = sorted(range(len(names)), key=lambda code: cells.natural_order(names[code]))
    return Labels(np.argsort(order).astype(np.int32)[codes], [names[code] for code in order])


def _warn_of_lookalikes(names: Sequence[str], role: str, notes: Notes) -> None:
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(cells.answer(name), []).append(name)
    groups = [sorted(group) for group in alike.values() if len(group) > 1]
    if groups:
        others = f" ({len(groups):,} such sets in all)" * (len(groups) > 1)
        notes.warn(
            f"The labels {quoted(groups[0])} look alike but are kept as different {role}s{others}. "
            "If they are one, join them with merge=."
        )
    if totals := [name for name in names if cells.is_total(name)]:
        notes.warn(
            f"{quoted(totals)} is read as an {role}. If its rows are totals of others, remove them."
        )


def _holdings(agents: Labels, arms: Labels, trials: NDArray[np.float64] | None) -> dict[str, Any]:
    volumes = np.bincount(agents.codes, trials)
    n_arms = np.int64(len(arms.names))
    agent, arm = np.divmod(np.unique(agents.codes * n_arms + arms.codes), n_arms)
    return {
        "agent_labels": agents.names,
        "local_arms": [own.tolist() for own in np.split(arm, np.bincount(agent).cumsum()[:-1])],
        "rates": volumes / volumes.max(),
    }
