"""The forms that a table can take: which options each needs, and which columns it reads."""

from types import SimpleNamespace
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.readers.cells import answers, as_list, is_missing, is_total
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.numbers import Numbers, is_result
from fccma2b_env.readers.tables import crowds, logs
from fccma2b_env.readers.tables.columns import Columns
from fccma2b_env.readers.tables.layout import Table, open_table
from fccma2b_env.readers.tables.tallies import Events

_OF_OUTCOMES = ("success", "rescale", "decimal", "weight")
# The options that each form needs, and those that it also takes.
_FORMS = {
    "events": (("arm", "outcome"), _OF_OUTCOMES),
    "arm columns": ((), ("wide", "arm", "replay", *_OF_OUTCOMES)),
    "counts": (("successes", "trials"), ("arm", "decimal")),
    "long answers": (("arm", "answer", "gold"), ("item", "gold_file")),
    "worker columns": (("gold",), ("wide", "arm", "item", "gold_file")),
    "worker rows": (("arm", "gold"), ("wide", "item", "gold_file")),
}
_FOR_ANY_FORM = ("agent", "by_agent", "merge", "missing", "minimize")
_FOR_ANY_FILE = ("header", "skip_rows", "sheet", "encoding")
_ROLES = ("arm", "agent", "outcome", "successes", "trials", "weight", "answer", "item", "gold")


def read_records(source: object, options: Any, notes: Notes) -> Events:
    """`options` has those of `from_table` as attributes. None means not given."""
    names = {role: _names(role, getattr(options, role)) for role in _ROLES}
    if options.gold_file is not None and options.header is False:
        names["gold"] = names["gold"] or ["1"]
    form = _form(options, names)
    own = dict(names)  # the columns of this table
    if form == "worker rows":
        own.update(item=[], gold=[])
    elif options.gold_file is not None:
        own.update(gold=[])
    table = open_table(source, [name for each in own.values() for name in each], options, notes)
    at = SimpleNamespace(**{role: [*map(table.find, listed)] for role, listed in own.items()})
    named = [column for columns in vars(at).values() for column in columns]
    for column in named:
        if named.count(column) > 1:
            raise ValueError(f"Column {table.header[column]!r} is named twice. Give it one role.")
    takes_all = form == "worker rows" or (options.wide and not at.arm)
    at.others = _other_columns(table, named, notes) if takes_all else []
    at.captions = []  # the columns that name the rows, and may call one a total
    if form == "arm columns" or (form == "counts" and not at.arm):
        free = [column for column in range(len(table.header)) if column not in named]
        may_name = free if takes_all and options.success is None else free[:1]
        at.captions = [column for column in may_name if _names_rows(table, column, options)]
    if wordy := [table.header[column] for column in at.others if column in at.captions]:
        notes.add(f"Left out {quoted(wordy)}, which hold no results.")
    at.others = [column for column in at.others if column not in at.captions]
    results = at.outcome + at.successes + at.trials + at.answer
    if options.wide and not (results := at.others or at.arm):
        raise ValueError(f"There are no columns of results in {table.name}.")

    kinds: dict[int, Any] = dict.fromkeys(at.successes + at.trials + at.weight, "count")
    if form in ("events", "arm columns") and options.success is None:
        kinds |= dict.fromkeys(results, "score" if options.rescale else "reward")
    readers = dict.fromkeys(named + at.others + at.captions) | {
        column: Numbers(kind, options.decimal, table.point_is_usual)
        for column, kind in kinds.items()
    }
    missing = dict.fromkeys(results, answers(options.missing))
    data = Columns(table, notes, readers, options.merge, missing)
    if "gold" not in _FORMS[form][0]:
        return logs.records(data, at, results, options, [readers[column] for column in results])
    key = None if options.gold_file is None else _gold_file(options, names, notes)
    return crowds.records(data, at, form, key, names["gold"][0])


def _names(role: str, value: object) -> list[str]:
    names = [*map(str, as_list(value))]
    if len(names) > 1 and role in ("weight", "answer", "item", "gold"):
        raise ValueError(f"{role} names one column; got {checks.shown(value)}.")
    return names


def _form(options: Any, names: dict[str, list[str]]) -> str:
    given = {name for name, value in vars(options).items() if names.get(name, value is not None)}
    if options.wide not in (None, True, "columns", "rows"):
        raise ValueError(
            f"wide must be true, 'columns' or 'rows'; got {checks.shown(options.wide)}."
        )
    signs = {
        "worker rows": options.wide == "rows",
        "worker columns": options.wide and given & {"gold", "gold_file"},
        "arm columns": options.wide,
        "events": "outcome" in given,
        "counts": given & {"successes", "trials"},
        "long answers": given & {"answer", "gold"},
    }
    if (form := next(filter(signs.get, signs), None)) is None:
        raise ValueError(
            "Say which columns hold the results: outcome=, or successes= and trials=, "
            "or answer= and gold=; or give wide=True for a column per arm."
        )
    needed, optional = _FORMS[form]
    also_needed = ["item"] if "gold_file" in given and "gold_file" in optional else []
    also_needed += ["agent"] if "by_agent" in given else []
    if absent := {*needed, *also_needed} - given:
        raise ValueError(f"A table of {form} needs {min(absent)} too: the name of a column.")
    if extra := given - {*needed, *optional, *_FOR_ANY_FORM, *_FOR_ANY_FILE}:
        takes = ", ".join(needed + optional)
        raise ValueError(f"{min(extra)} has no meaning in a table of {form}, which takes {takes}.")
    if given >= {"success", "rescale"}:
        raise ValueError("Give success or rescale, not both: success makes every outcome 0 or 1.")
    if "replay" in given and (pooling := given & {"agent", "weight"}):
        raise ValueError(
            f"Give replay or {min(pooling)}, not both: a row is one slot of all agents."
        )
    return form


def _names_rows(table: Table, column: int, options: Any) -> bool:
    """Whether a column is a DataFrame's index, or holds words or dates, which are no results."""
    words = [cell for cell in table.top(column) if not is_missing(cell)]
    if (column == 0 and not table.header[column]) or any(map(is_total, words)):
        return True
    if options.success is not None:
        return len({*words}) == len(words) > 2 and not answers(options.success) & answers(words)
    return column < table.n_index_columns or (bool(words) and not any(map(is_result, words)))


def _other_columns(table: Table, named: list[int], notes: Notes) -> list[int]:
    """The columns of a wide table that no option names. Each name must occur once."""
    if "" in table.header:
        notes.add(f"Left out the columns of {table.name} that have no name.")
    others = {name: column for column, name in enumerate(table.header) if name}
    for column, name in enumerate(table.header):
        if name and others[name] != column:
            table.find(name)
    return [column for column in others.values() if column not in named]


def _gold_file(options: Any, names: dict[str, list[str]], notes: Notes) -> dict[str, str]:
    wanted = names["item"] + names["gold"] if options.header is not False else ["0", "1"]
    encoding = None if hasattr(options.gold_file, "columns") else options.encoding
    own = SimpleNamespace(**vars(options) | dict.fromkeys(["sheet", "decimal", "skip_rows"]))
    own.encoding = encoding
    table = open_table(options.gold_file, wanted, own, notes)
    columns = [*map(table.find, wanted)]
    return crowds.gold_by_item(Columns(table, notes, dict.fromkeys(columns)), *columns)
