"""Workers' answers, marked against gold labels: long or wide, in one table or two."""

from typing import Any

import numpy as np
import pandas as pd

from fccma2b_env.problem.description import counted
from fccma2b_env.readers import cells
from fccma2b_env.readers.notes import quoted
from fccma2b_env.readers.tables.columns import GROUP, ROW, Columns, Labels, each, labels
from fccma2b_env.readers.tables.tallies import Events

_GOLD = -3  # a column of its own


def records(data: Columns, at: Any, form: str, key: dict[str, str] | None, gold: str) -> Events:
    """`at` has the columns of each role, and `key` the gold labels of a second table."""
    if form == "worker rows" and key is None:
        key = _take_gold_row(data, at.arm[0], at.others, gold)
    data.skip_blank(at.agent if form == "worker columns" else at.agent + at.arm)
    workers = at.arm
    given = at.answer
    if form != "worker rows" and at.item:
        key = gold_by_item(data, at.item[0], at.gold[0]) if key is None else key
        data[_GOLD] = _looked_up(data[at.item[0]], key)
    elif form != "worker rows":
        data[_GOLD] = data[at.gold[0]]
    if form == "worker columns":
        workers = [GROUP]
        given = at.arm or _likely_workers(data, at.others)
    if form != "long answers":
        given = given or at.others
        data.stack([[column] for column in given], lambda group: data[group[0]] != "")
    if form == "worker rows":
        data[_GOLD] = _looked_up(data[GROUP], key or {})
    marks = _marked(data, given[0])
    return Events(data.names(workers, "worker"), data.names(at.agent, "agent"), marks)


def gold_by_item(data: Columns, item: int, gold: int) -> dict[str, str]:
    """Each item's gold label, from the rows that have one."""
    key: dict[str, str] = {}
    pairs = pd.DataFrame({"item": data[item], "gold": data[gold]}, data[ROW]).drop_duplicates()
    for row, name, truth in pairs.itertuples():
        is_given = name and not cells.is_missing(truth)
        if is_given and cells.answer(key.setdefault(name, truth)) != cells.answer(truth):
            raise ValueError(
                f"{data.table.place(row, gold)}: item {name!r} has the gold label {truth!r} here "
                f"and {key[name]!r} in another row. Keep one."
            )
    return key


def _looked_up(items: Labels, key: dict[str, str]) -> Labels:
    """Each row's gold label, blank where its item has none."""
    if key.keys().isdisjoint(items.categories):
        raise ValueError(
            f"No item has a gold label. The answers are for {quoted(items.categories, 4)}; the "
            f"gold labels are for {quoted(key, 4) or 'no item'}. Write the items alike in both."
        )
    return labels(items.codes, [key.get(name, "") for name in items.categories])


def _take_gold_row(data: Columns, worker: int, items: list[int], name: str) -> dict[str, str]:
    """Remove the row that holds the gold labels, and return them by item."""
    marked = each(data[worker], lambda own: cells.folded(own) == cells.folded(name))
    if marked.sum() != 1 or marked.all():
        raise ValueError(
            f"With wide='rows', gold names one row beside the workers', but {data.table.name} has "
            f"{name!r} in {marked.sum()} of {len(marked):,} rows. Name it, or give gold_file=."
        )
    key = {data.table.header[item]: data[item][marked.argmax()] for item in items}
    data.keep(~marked)
    data[worker] = data[worker].remove_unused_categories()
    return key


def _likely_workers(data: Columns, columns: list[int]) -> list[int]:
    """A column of item numbers or remarks would pass for a worker who is nearly always wrong."""
    possible = _distinct_answers(data[_GOLD])
    workers = []
    for column in columns:
        name = data.table.header[column]
        given = _distinct_answers(data[column])
        if len(given - possible) <= 2 * len(given & possible):
            workers.append(column)
        elif len(given) > len(possible):  # too many to be other codes for the labels
            data.notes.add(f"Left out the column {name!r}, whose values are no labels.")
        else:
            raise ValueError(
                f"The column {name!r} has {quoted(sorted(given), 5)}, which are no gold labels. "
                "List the workers in arm=, and join any codes that differ with merge=."
            )
    if not workers:
        raise ValueError(f"No column of {data.table.name} holds gold labels. List them in arm=.")
    return workers


def _distinct_answers(column: Labels) -> set[str]:
    return {cells.answer(text) for text in column.categories if not cells.is_missing(text)}


def _marked(data: Columns, given: int) -> np.ndarray:
    """1 for each answer that equals its gold label, else 0."""
    for column, reason in ((given, "no answer"), (_GOLD, "no gold label")):
        data.skip(each(data[column], cells.is_missing), reason, "answer")
    codes: dict[str, int] = {}
    said, truth = (
        each(data[column], lambda name: codes.setdefault(cells.answer(name), len(codes)), np.int32)
        for column in (given, _GOLD)
    )
    strange = sorted(data[given][~np.isin(said, truth)].unique())
    is_said = np.isin(truth, said)
    if not is_said.any() or (strange and not is_said.all() and not data.merges):
        answers, golds = (quoted(sorted(data[column].unique()), 6) for column in (given, _GOLD))
        raise ValueError(
            f"The answers are {answers}, and the gold labels are {golds}. Join any codes that "
            f"differ with merge=, or if none do, give merge={{{data.table.header[given]!r}: {{}}}}."
        )
    if strange:
        data.notes.add(f"Counted as wrong, and never a gold label: {quoted(strange, 6)}.")
    data.notes.add(f"Read {counted(len(said), 'answer')} from {data.table.name}.")
    return (said == truth).astype(np.float64)
