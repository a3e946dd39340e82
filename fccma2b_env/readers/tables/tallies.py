"""From rows to settings: each arm's rewards, and each agent's local arms and rate."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fccma2b_env.readers import cells
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables.columns import Labels


class Events(NamedTuple):
    """One entry for each row: an outcome in [0, 1], or successes if there are unweighted trials."""

    arms: list[Labels]
    agents: list[Labels]  # empty if the table names none
    values: Any
    trials: Any = None
    is_weighted: bool = False  # then `trials` says how often each outcome was met
    rows: Any = None  # in the table


def tally(records: Events, options: Any, notes: Notes) -> dict[str, Any]:
    arms, names = _numbered(records.arms, notes)
    values = records.values
    trials = records.trials
    has_successes = trials is not None and not records.is_weighted
    if options.minimize:
        np.subtract(trials if has_successes else 1, values, out=values)
        notes.add("A lower outcome is better, so the reward is 1 − outcome.")
    settings: dict[str, Any] = {"arm_labels": names}
    if options.replay:
        table = pd.Series(values, [records.rows, arms]).unstack()
        if table.shape[1] < len(records.arms[0].categories) or table.isna().any(axis=None):
            raise ValueError(
                "replay needs every arm's result in every row. Fill blanks with merge=."
            )
        return settings | {"payoff": {"use": "reward-table", "table": table.to_numpy()}}
    successes = values * trials if records.is_weighted else values
    if records.agents:
        agents, settings["agent_labels"] = _numbered(records.agents, notes)
        volumes = np.bincount(agents, trials)
        pairs = np.sort(pd.unique(agents * len(names) + arms))
        sets = np.split(pairs % len(names), np.bincount(pairs // len(names)).cumsum()[:-1])
        settings |= {"local_arms": [own.tolist() for own in sets], "rates": volumes / volumes.max()}
        notes.add("An agent's local arms are those that it used; its rate follows its volume.")
    if options.by_agent:
        notes.add("Each agent has its own means, from which it draws rewards of 0 or 1.")
        counts = pd.Series(1 if trials is None else trials, range(len(arms))).groupby(
            [agents, arms]
        )
        means = (pd.Series(successes).groupby([agents, arms]).sum() / counts.sum()).unstack()
        return settings | {"means": pd.DataFrame(means.to_numpy())}
    is_binary = has_successes or bool(((values == 0) | (values == 1)).all())
    if is_binary or len(values) == len(names):
        if not is_binary:  # resampling one value would give rewards without any noise
            notes.add("Each arm has one row, so its outcome is taken as its mean.")
        return settings | {"means": np.bincount(arms, successes) / np.bincount(arms, trials)}
    if records.is_weighted:
        by_arm = pd.Series(trials).groupby([arms, values]).sum().groupby(level=0)
        outcomes = [
            {"values": own.index.droplevel(), "counts": own.to_numpy()} for _, own in by_arm
        ]
        return settings | {"outcomes": outcomes}
    ends = np.bincount(arms).cumsum()
    return settings | {"outcomes": np.split(values[arms.argsort(kind="stable")], ends[:-1])}


def _numbered(columns: list[Labels], notes: Notes) -> tuple[Any, list[str]]:
    """Each row's combination of labels, and their names. They are numbered in natural order, so
    that the problem is the same in whatever order the rows were saved."""
    codes = np.int64(0)
    parts = list[tuple[str, ...]]([()])
    for column in columns:
        names = column.categories.tolist()
        used = column.unique().tolist()
        if lost := [name for name in set(names) - {"", *used} if not cells.is_total(name)]:
            notes.warn(f"No row is left for {quoted(sorted(lost))}.")
        codes, pairs = pd.factorize(codes * len(names) + column.codes)
        parts = [(*parts[pair // len(names)], names[pair % len(names)]) for pair in pairs.tolist()]
    names = ["/".join(own) for own in parts]
    if len(set(names)) < len(names):  # "a/b", "c" and "a", "b/c"
        names = list(map(repr, parts))
    order = sorted(range(len(names)), key=lambda code: cells.natural_order(names[code]))
    return np.argsort(order)[codes], [names[code] for code in order]
