"""The forms that a table can take: which options each needs, and which columns it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.readers.notes import Notes
from fccma2b_env.readers.tables import crowds, logs
from fccma2b_env.readers.tables.columns import Columns, Labels, load
from fccma2b_env.readers.tables.layout import Table, open_table
from fccma2b_env.readers.tables.numbers import Kind
from fccma2b_env.readers.tables.tallies import Records

# The options that each form needs, and those that it also takes.
_FORMS = {
    "events": (("arm", "outcome"), ("success", "rescale", "decimal")),
    "counts": (("arm", "successes", "trials"), ("decimal",)),
    "long answers": (("arm", "answer", "gold"), ("item", "gold_file")),
    "worker columns": (("gold",), ("wide", "arm", "item", "gold_file")),
    "worker rows": (("arm", "gold"), ("wide", "item", "gold_file")),
}
_FOR_ANY_FORM = ("source", "agent", "merge", "sheet", "encoding")


@dataclass
class Request:
    """The options of `from_table` that say what to read. None means not given."""

    source: Any
    arm: Any
    outcome: Any
    successes: Any
    trials: Any
    agent: Any
    answer: Any
    gold: Any
    gold_file: Any
    item: Any
    wide: Any
    merge: Any
    success: Any
    rescale: Any
    decimal: Any
    sheet: Any
    encoding: Any

    def names(self, option: str) -> list[str]:
        """The columns that an option names."""
        value = getattr(self, option)
        if not checks.is_listing(value):
            return [] if value is None else [str(value)]
        if option not in ("arm", "agent") and len(value) > 1:
            raise ValueError(f"{option} names one column; got {checks.shown(value)}.")
        return [str(name) for name in value]


def read_records(request: Request, notes: Notes) -> Records:
    form = _form(request)
    roles = ["arm", "agent", "outcome", "successes", "trials", "answer"]
    if form != "worker rows":
        roles += ["item"] if request.gold_file is not None else ["item", "gold"]
    wanted = [name for role in roles for name in request.names(role)]
    table = open_table(request.source, wanted, request.sheet, request.encoding, notes)
    at = {role: [table.find(name) for name in request.names(role)] for role in roles}
    named = [column for columns in at.values() for column in columns]
    for column in named:
        if named.count(column) > 1:
            raise ValueError(f"Column {table.header[column]!r} is named twice. Give it one role.")
    if form not in ("events", "counts"):
        others = _other_columns(table, named, notes) if request.wide else []
        return crowds.marked(_answers(form, request, table, at, others, notes), table.name, notes)

    numbers: dict[int, Kind] = dict.fromkeys(at["successes"] + at["trials"], "count")
    if form == "events" and request.success is None:
        numbers = {at["outcome"][0]: "score" if request.rescale else "reward"}
    text = [column for column in named if column not in numbers]
    data = load(table, notes, text, numbers, request.merge, request.decimal)
    if form == "counts":
        return logs.count_records(data, at["arm"], at["agent"], *numbers)
    return logs.event_records(
        data, at["arm"], at["agent"], at["outcome"][0], request.success, request.rescale or False
    )


def _form(request: Request) -> str:
    given = [
        option
        for option, value in vars(request).items()
        if value is not None and not (option in ("arm", "agent") and not request.names(option))
    ]
    if "wide" in given:
        if request.wide not in (True, "columns", "rows"):
            raise ValueError(
                "wide must be true or 'columns' for a column per worker, or 'rows' for a row per "
                f"worker; got {checks.shown(request.wide)}."
            )
        form = "worker rows" if request.wide == "rows" else "worker columns"
    elif "outcome" in given:
        form = "events"
    elif "successes" in given or "trials" in given:
        form = "counts"
    elif "answer" in given or "gold" in given:
        form = "long answers"
    else:
        raise ValueError(
            "Say which columns hold the results: outcome=, or successes= and trials=, "
            "or answer= and gold=."
        )
    needed, optional = _FORMS[form]
    for option in needed + ("item",) * ("gold_file" in given and "gold_file" in optional):
        if not request.names(option):
            raise ValueError(f"A table of {form} needs {option} too: the name of a column.")
    for option in given:
        if option not in needed + optional + _FOR_ANY_FORM:
            raise ValueError(
                f"{option} has no meaning in a table of {form}, which takes "
                f"{', '.join(needed + optional)}."
            )
    if "success" in given and "rescale" in given:
        raise ValueError("Give success or rescale, not both: success makes every outcome 0 or 1.")
    return form


def _other_columns(table: Table, named: Sequence[int], notes: Notes) -> list[int]:
    """The columns of a wide table that no option names. Each name must occur once."""
    if "" in table.header:
        notes.add(f"Left out the columns of {table.name} that have no name.")
    others = {name: column for column, name in enumerate(table.header) if name}
    for column, name in enumerate(table.header):
        if name and others[name] != column:
            raise ValueError(
                f"There are several columns named {name!r} in {table.name}. Rename one."
            )
    return [column for column in others.values() if column not in named]


def _answers(
    form: str,
    request: Request,
    table: Table,
    at: Mapping[str, list[int]],
    others: list[int],
    notes: Notes,
) -> crowds.Answers:
    arms, agents = at["arm"], at["agent"]
    if form == "worker columns" and arms:
        others = []
    elif request.wide and not others:
        raise ValueError(f"There are no columns of answers in {table.name}.")
    named = [column for columns in at.values() for column in columns]
    data = load(table, notes, named + others, {}, request.merge)
    key = None if request.gold_file is None else _gold_file(request, notes)

    if form == "worker rows":
        if key is None:
            key = crowds.take_gold_row(data, arms[0], others, request.names("gold")[0])
        data.skip_blank(arms + agents)
        return crowds.worker_rows(data, arms, agents, others, key)
    data.skip_blank(agents if request.wide else arms + agents)
    gold = _gold(data, at, key)
    if form == "worker columns":
        arms = arms or crowds.likely_workers(data, others, gold)
        return crowds.worker_columns(data, arms, agents, gold)
    workers, sites = ([data.text[column] for column in own] for own in (arms, agents))
    return crowds.Answers(workers, sites, data.text[at["answer"][0]], gold)


def _gold(data: Columns, at: Mapping[str, list[int]], key: dict[str, str] | None) -> Labels:
    if not at["item"]:
        return data.text[at["gold"][0]]
    if key is None:
        key = crowds.gold_by_item(data, at["item"][0], at["gold"][0])
    return crowds.looked_up(data.text[at["item"][0]], key)


def _gold_file(request: Request, notes: Notes) -> dict[str, str]:
    names = request.names("item") + request.names("gold")
    encoding = request.encoding if isinstance(request.gold_file, str | PathLike) else None
    table = open_table(request.gold_file, names, None, encoding, notes)
    columns = [table.find(name) for name in names]
    return crowds.gold_by_item(load(table, notes, columns, {}), *columns)
