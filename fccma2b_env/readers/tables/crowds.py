"""Workers' answers, marked against gold labels: long or wide, in one table or two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.description import counted
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables import cells
from fccma2b_env.readers.tables.columns import Columns, Labels
from fccma2b_env.readers.tables.tallies import Records


class Answers(NamedTuple):
    """One entry for each answer, whatever the table's shape."""

    workers: list[Labels]
    agents: list[Labels]
    given: Labels
    gold: Labels


def gold_by_item(data: Columns, item: int, gold: int) -> dict[str, str]:
    """Each item's gold label, from the rows that have one."""
    items, labels = data.text[item], data.text[gold]
    size = np.int64(len(labels.names))
    pairs, firsts = np.unique(items.codes * size + labels.codes, return_index=True)
    key: dict[str, str] = {}
    for pair, row in zip(pairs.tolist(), data.rows[firsts].tolist(), strict=True):
        name, truth = items.names[pair // size], labels.names[pair % size]
        if not name or cells.is_missing(truth):
            continue
        if cells.answer(key.setdefault(name, truth)) != cells.answer(truth):
            raise ValueError(
                f"{data.table.place(row, gold)}: item {name!r} has the gold label {truth!r} here "
                f"and {key[name]!r} in another row. Keep one."
            )
    return key


def looked_up(items: Labels, key: dict[str, str]) -> Labels:
    """Each row's gold label, blank where its item has none."""
    if key.keys().isdisjoint(items.names):
        raise ValueError(
            f"No item has a gold label. The answers are for {quoted(items.names, 4)}; the gold "
            f"labels are for {quoted(key, 4) or 'no item'}. Write the items the same way in both."
        )
    return Labels(items.codes, [key.get(name, "") for name in items.names])


def worker_columns(
    data: Columns, workers: Sequence[int], agents: Sequence[int], gold: Labels
) -> Answers:
    """A table with a row for each item and a column for each worker."""
    given, rows, columns = _stacked(data, workers)
    return Answers([columns], [data.text[agent][rows] for agent in agents], given, gold[rows])


def worker_rows(
    data: Columns,
    workers: Sequence[int],
    agents: Sequence[int],
    items: Sequence[int],
    key: dict[str, str],
) -> Answers:
    """A table with a row for each worker and a column for each item."""
    given, rows, columns = _stacked(data, items)
    names, sites = ([data.text[column][rows] for column in own] for own in (workers, agents))
    return Answers(names, sites, given, looked_up(columns, key))


def take_gold_row(data: Columns, worker: int, items: Sequence[int], name: str) -> dict[str, str]:
    """Remove the row that holds the gold labels, and return them by item."""
    marked = data.text[worker].each(lambda own: cells.folded(own) == cells.folded(name))
    if marked.sum() != 1 or marked.all():
        raise ValueError(
            f"With wide='rows', gold names one row beside the workers', but {data.table.name} has "
            f"{name!r} in {marked.sum()} of {len(marked):,} rows. Name it, or give gold_file=."
        )
    row = marked.argmax()
    key = {data.table.header[c]: data.text[c].names[data.text[c].codes[row]] for c in items}
    data.keep(~marked)
    workers = data.text[worker]  # blanked, so that the gold row is not missed as a worker
    workers.names = [
        "" if cells.folded(own) == cells.folded(name) else own for own in workers.names
    ]
    return key


def _stacked(data: Columns, columns: Sequence[int]) -> tuple[Labels, NDArray[np.int64], Labels]:
    """The cells that are not blank, with the row and the column's name of each."""
    names: dict[str, int] = {}
    codes, rows = [], []
    for column in columns:
        own = data.text[column]
        rows.append(np.flatnonzero(own.each(bool)))
        codes.append(own[rows[-1]].each(lambda name: names.setdefault(name, len(names)), np.int32))
    homes = np.repeat(np.arange(len(columns), dtype=np.int32), list(map(len, rows)))
    headers = Labels(homes, [data.table.header[column] for column in columns])
    return Labels(np.concatenate(codes), list(names)), np.concatenate(rows), headers


def likely_workers(data: Columns, columns: Sequence[int], gold: Labels) -> list[int]:
    """A column of item numbers or remarks would pass for a worker who is nearly always wrong."""
    possible = set(map(cells.answer, gold.names))
    workers, others = [], []
    for column in columns:
        given = {cells.answer(own) for own in data.text[column].names if not cells.is_missing(own)}
        if len(given - possible) > 2 * len(given & possible):
            others.append(data.table.header[column])
        else:
            workers.append(column)
    if others:
        sentence = (
            f"Left out the columns {quoted(others)}, whose values are mostly not among the gold "
            f"labels ({quoted(sorted(set(gold.names)), 5)}). If they are workers, list all the "
            "workers in arm=, or join the codes with merge=."
        )
        if not workers:
            raise ValueError(f"No worker is left in {data.table.name}. {sentence}")
        data.notes.warn(sentence)
    return workers


def marked(answers: Answers, source: str, notes: Notes) -> Records:
    """1 for each answer that equals its gold label, else 0."""
    keep = np.ones(len(answers.given.codes), dtype=bool)
    for column, reason in ((answers.given, "no answer"), (answers.gold, "no gold label")):
        absent = column.each(cells.is_missing) & keep
        if absent.any():
            notes.warn(f"Skipped {counted(int(absent.sum()), 'answer')} of {source} ({reason}).")
        keep &= ~absent
    if not keep.any():
        raise ValueError(f"There is no answer with a gold label in {source}.")
    for column in answers.workers:
        if lost := set(column.names).difference(column[keep].used(), [""]):
            notes.warn(f"No answer is left for {quoted(sorted(lost))}.")

    given, gold = answers.given[keep], answers.gold[keep]
    codes: dict[str, int] = {}
    said, truth = (
        column.each(lambda name: codes.setdefault(cells.answer(name), len(codes)), np.int32)
        for column in (given, gold)
    )
    if not np.isin(truth, said).all():
        both = (
            f"The answers are {quoted(sorted(given.used()), 6)} and the gold labels are "
            f"{quoted(sorted(gold.used()), 6)}. If they use different codes, join them with merge=."
        )
        if not np.isin(truth, said).any():
            raise ValueError(f"No answer is ever a gold label. {both}")
        notes.warn(f"Some gold labels are never given as an answer. {both}")
    if strange := sorted(given[~np.isin(said, truth)].used()):
        notes.add(f"Counted as wrong, and never a gold label: {quoted(strange, 6)}.")
    notes.add(f"Read {counted(len(said), 'answer')} from {source}.")
    workers, agents = (
        [column[keep] for column in own] for own in (answers.workers, answers.agents)
    )
    return Records(workers, agents, (said == truth).astype(np.float64))
