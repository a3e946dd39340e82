"""Rows as CSV, Markdown and LaTeX. A user's label stays text in each."""

import csv
import html
import io
import math
import re
from typing import Any

Rows = list[dict[str, Any]]

_NOT_RECORDED = "not recorded"
_TITLES = {
    "regret_worst": "worst run",
    "regret_median": "median",
    "worst_agent_regret_mean": "worst agent",
    "rank_by_worst_agent_regret": "rank by worst agent",
    "honest_regret_low": "honest 95% interval",
}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, a bracket or a star would be read with the \\ before it
    "*": "{*}",
    "\n": " ",
} | {sign: "\\" + sign for sign in "&%$#_{}"}


def number(value: float) -> str:
    """Three or more significant digits, without an exponent for large values."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def readable(rows: Rows, exact: Any = ()) -> list[dict[str, str]]:
    """Rows as text, with each pair of limits in one column and without columns that are empty.

    Columns in `exact` lead, unrounded.
    """
    shown = []
    for row in rows:
        texts = {name: str(row[name]) for name in exact if name in row}
        for name, value in row.items():
            if name not in exact and not name.endswith("_high"):
                title = _TITLES.get(name, name.removesuffix("_mean").replace("_", " "))
                is_limit = name.endswith("_low")
                texts["95% interval" if is_limit and name not in _TITLES else title] = _text(
                    row, name, value
                )
        shown.append(texts)
    used = [title for title in _columns(shown) if any(texts.get(title) for texts in shown)]
    return [{title: texts.get(title, "") for title in used} for texts in shown]


def _columns(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _text(row: dict[str, Any], name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" * value
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        was_played = row.get("runs") and name.endswith("_mean")
        return _NOT_RECORDED if was_played else "n/a"
    if name.endswith("_low"):
        return f"{number(value)} to {number(row[name.removesuffix('_low') + '_high'])}"
    return number(value)


def is_numeric(rows: list[dict[str, str]], column: str) -> bool:
    pattern = rf"n/a|{_NOT_RECORDED}|[-+\d.,e]+( to [-+\d.,e]+)?"
    return all(re.fullmatch(pattern, row[column]) for row in rows)


def as_html(rows: list[dict[str, str]]) -> str:
    """The classes keep a notebook from reading a label as a formula."""
    sides = ["right" if is_numeric(rows, column) else "left" for column in rows[0]]

    def line(tag: str, cells: Any) -> str:
        texts = zip(sides, map(html.escape, cells), strict=True)
        cells = (f'<{tag} style="text-align: {side}">{text}</{tag}>' for side, text in texts)
        return f"<tr>{''.join(cells)}</tr>\n"

    body = "".join(line("td", row.values()) for row in rows)
    return (
        '<table class="tex2jax_ignore mathjax_ignore">\n'
        f"<thead>{line('th', rows[0])}</thead>\n<tbody>\n{body}</tbody></table>"
    )


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return "'" + value  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value


def as_csv(rows: Rows) -> str:
    text, columns = io.StringIO(), _columns(rows)
    lines: list[Any] = [columns, *(map(row.get, columns) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def as_markdown(rows: list[dict[str, str]]) -> str:
    def line(cells: Any) -> str:
        escaped = (
            re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(cell.splitlines())) for cell in cells
        )
        return f"| {' | '.join(escaped)} |\n"

    rule = line("---:" if is_numeric(rows, column) else "---" for column in rows[0])
    return line(rows[0]) + rule + "".join(line(row.values()) for row in rows)


def latex_text(text: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    escaped = text.translate(str.maketrans(_LATEX))
    return unicode_to_latex(
        escaped, non_ascii_only=True, unknown_char_policy="unihex", unknown_char_warning=False
    )


def as_latex(rows: list[dict[str, str]]) -> str:
    def line(cells: Any) -> str:
        return " & ".join(map(latex_text, cells)) + " \\\\\n"

    columns = "".join("r" if is_numeric(rows, column) else "l" for column in rows[0])
    body = "".join(line(row.values()) for row in rows)
    return (
        f"% Needs the booktabs package.\n\\begin{{tabular}}{{{columns}}}\n\\toprule\n"
        f"{line(rows[0])}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )
