"""Rows as CSV, Markdown and LaTeX. A user's label stays text in each."""

import csv
import io
import math
import re
from typing import Any

from pylatexenc.latexencode import unicode_to_latex

Rows = list[dict[str, Any]]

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
    """Rows as text, with each pair of limits in one column. Columns in `exact` lead, unrounded."""
    shown = []
    for row in rows:
        texts = {name: "" for name in exact if name in row}
        for name, value in row.items():
            stem = name.removesuffix("_low")
            if name in exact or not isinstance(value, float):
                texts[name if name in exact else name.replace("_", " ")] = str(value)
            elif name.endswith("_low"):
                limits = f"{number(value)} to {number(row[f'{stem}_high'])}"
                title = "honest 95% interval" if stem == "honest_regret" else "95% interval"
                texts[title] = "n/a" if math.isnan(value) else limits
            elif not name.endswith("_high"):
                title = "worst run" if name == "regret_worst" else name.removesuffix("_mean")
                texts[title.replace("_", " ")] = number(value)
        shown.append(texts)
    return shown


def is_numeric(rows: list[dict[str, str]], column: str) -> bool:
    return all(re.fullmatch(r"n/a|[-+\d.,e]+( to [-+\d.,e]+)?", row[column]) for row in rows)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return "'" + value  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    lines: list[Any] = [rows[0].keys(), *(row.values() for row in rows)]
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


def _latex_text(text: str) -> str:
    escaped = text.translate(str.maketrans(_LATEX))
    return unicode_to_latex(
        escaped, non_ascii_only=True, unknown_char_policy="unihex", unknown_char_warning=False
    )


def as_latex(rows: list[dict[str, str]]) -> str:
    def line(cells: Any) -> str:
        return " & ".join(map(_latex_text, cells)) + " \\\\\n"

    columns = "".join("r" if is_numeric(rows, column) else "l" for column in rows[0])
    body = "".join(line(row.values()) for row in rows)
    return (
        f"% Needs the booktabs package.\n\\begin{{tabular}}{{{columns}}}\n\\toprule\n"
        f"{line(rows[0])}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )
