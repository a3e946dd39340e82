"""Rows as text, CSV, Markdown and HTML. A user's label stays text in each."""

import csv
import html
import io
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from fccma2b_env.reports.columns import Rows, UsersColumn, columns_of, named
from fccma2b_env.reports.naming import Names, with_formulas

_NOT_RECORDED = "not recorded"
_NOT_IN_EVERY_VERSION = ("numbers_mean", "hops_mean")
_OF_NAMES = ("policy", "minus", "record")
_TITLES = {
    "regret_worst": "worst run",
    "regret_median": "median",
    "regret_tail": "worst 5%",
    "regret_standard_error": "standard error",
    "worst_agent_regret_mean": "worst agent",
    "rank_by_worst_agent_regret": "rank by worst agent",
    "regret_safe_low": "safe 95% interval",
    "regret_with_cost_safe_low": "safe interval with cost",
    "its_mean": "its mean",
    "value_standard_error": "standard error",
    "honest_regret_safe_low": "honest safe interval",
    "simple_regret_safe_low": "its safe interval",
    "wrong_safe_low": "safe interval of wrong",
    "last_answer_slot_safe_low": "safe interval of the slot",
    "safe_low": "safe interval",
    "difference_standard_error": "standard error",
    "rank_low": "possible ranks",
    "worst_agent_regret_rank_low": "possible ranks by worst agent",
}


def number(value: float) -> str:
    """Three or more significant digits, without an exponent for large values."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def file_name(label: str) -> str:
    """Part of one. File systems limit a name's bytes, of which a letter may take four."""
    return re.sub(r"[^\w.=-]+", "_", label).encode()[:150].decode(errors="ignore")


def span_text(first: int, last: int, to: str = " to ") -> str:
    return str(first) if first == last else f"{first}{to}{last}"


def readable(rows: Rows, names: Names | None = None) -> list[dict[str, str]]:
    """Rows as text, with each pair of limits in one column and without columns that are empty.

    The users' columns lead, unrounded.
    """
    names = names or Names()
    rows = relabelled(rows, names)
    columns = sorted(columns_of(rows), key=lambda column: not _is_swept(column))
    texts = {
        column: [_text(row, column) for row in rows] for column in columns if _is_shown(column)
    }
    used = {column: own for column, own in texts.items() if any(own)}
    rows = [dict(zip(used, own, strict=True)) for own in zip(*used.values(), strict=True)]
    return named(rows, lambda column: _labelled_title(column, names))


def relabelled(rows: Rows, rename: Callable[[str], str]) -> Rows:
    """With new names for policies, cases and swept keys."""

    def cell(column: Any, value: Any) -> tuple[Any, Any]:
        is_name = isinstance(value, str) and (_is_swept(column) or column in _OF_NAMES)
        if _is_swept(column):
            column = column._replace(label=rename(column.name))
        return column, rename(value) if is_name else value

    return [dict(itertools.starmap(cell, row.items())) for row in rows]


def _labelled_title(column: str, names: Names) -> str:
    return names(column.removesuffix("_mean"), _title(column))


def _is_swept(column: object) -> bool:
    return isinstance(column, UsersColumn) and not column.is_tuned


def _is_shown(column: Any) -> bool:
    return isinstance(column, UsersColumn) or not column.endswith("_high")


def _title(column: str) -> str:
    if column not in _TITLES and column.endswith("_rank_low"):
        column = "possible_ranks_by_" + column.removesuffix("_rank_low")
    return _TITLES.get(column, column.removesuffix("_mean").replace("_", " "))


def _text(row: dict[Any, Any], column: Any) -> str:
    value = row.get(column, "")
    if isinstance(column, UsersColumn):
        return "" if isinstance(value, float) and math.isnan(value) else str(value)
    if column.endswith("_low") and value != "":
        return _limits(row, column.removesuffix("low"))
    if isinstance(value, bool):
        return "yes" if value else ""
    if not isinstance(value, float):
        return str(value)
    was_played = row.get("runs") and column in _NOT_IN_EVERY_VERSION
    return _NOT_RECORDED if was_played and math.isnan(value) else number(value)


def _limits(row: dict[Any, Any], stem: str) -> str:
    low = row[f"{stem}low"]
    high = row[f"{stem}high"]
    if math.isnan(low):
        return "n/a"
    return span_text(low, high) if stem.endswith("rank_") else f"{number(low)} to {number(high)}"


def is_numeric(rows: list[dict[str, str]], column: str) -> bool:
    pattern = rf"|n/a|{_NOT_RECORDED}|[-+\d.,e]+( to [-+\d.,e]+)?"
    return all(re.fullmatch(pattern, row[column]) for row in rows)


def as_html(rows: list[dict[str, str]]) -> str:
    """The classes keep a notebook from reading a label as a formula."""
    sides = ["right" if is_numeric(rows, column) else "left" for column in rows[0]]

    def line(tag: str, cells: Any) -> str:
        texts = zip(sides, (html.escape(with_formulas(cell, str)) for cell in cells), strict=True)
        cells = (f'<{tag} style="text-align: {side}">{text}</{tag}>' for side, text in texts)
        return f"<tr>{''.join(cells)}</tr>\n"

    body = "".join(line("td", row.values()) for row in rows)
    return (
        '<table class="tex2jax_ignore mathjax_ignore">\n'
        f"<thead>{line('th', rows[0])}</thead>\n<tbody>\n{body}</tbody></table>"
    )


def _csv_cell(value: object) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return "'" + value  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value


def as_csv(rows: Rows) -> str:
    rows = named(rows)
    text = io.StringIO()
    columns = columns_of(rows)
    lines: list[Any] = [columns, *(map(row.get, columns) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _markdown_cell(cell: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]$&~]", r"\\\g<0>", text)

    # These three could end the cell, or start a tag, inside a formula too.
    return re.sub(r"[<>|]", r"\\\g<0>", with_formulas(" ".join(cell.splitlines()), escape))


def as_markdown(rows: list[dict[str, str]]) -> str:
    def line(cells: Any) -> str:
        return f"| {' | '.join(map(_markdown_cell, cells))} |\n"

    rule = line("---:" if is_numeric(rows, column) else "---" for column in rows[0])
    return line(rows[0]) + rule + "".join(line(row.values()) for row in rows)
