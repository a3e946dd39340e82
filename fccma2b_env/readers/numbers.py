"""A column of numbers as people write them: 0,5 and 1 200, 45% and yes."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal

from fccma2b_env.problem import checks
from fccma2b_env.readers.cells import Cell, folded, is_missing

Kind = Literal["count", "reward", "score", "length"]  # a reward is a score within [0, 1]

_YES = ("yes", "y", "true", "t", "success", "ja", "wahr", "oui", "vrai", "sí", "si", "sim")
_NO = ("no", "n", "false", "f", "failure", "nein", "falsch", "non", "faux", "não")
_WORDS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
_NO_NUMBER = re.compile(r"none|[-–—.?]+")
_NO_LINK = re.compile(r"0*[.,]?0*(e[-+]?\d+)?|[-–—].*|inf")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d{1,3})? ?%?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_ADVICE = {
    "count": "is not a whole number. Correct the cell",
    "length": "is not a number. Correct it",
    "reward": "is not a number or yes/no. Correct the cell, or list what counts as 1 in success=",
}


class CellError(Exception):
    """A cell that cannot be read. Whoever catches it knows the row."""

    def __init__(self, cell: Cell, reason: str) -> None:
        super().__init__(f"{checks.shown(cell)} {reason}.")
        self.cell = cell


class Numbers:
    """Reads one column, batch by batch, with one decimal mark and one unit throughout."""

    def __init__(self, kind: Kind, decimal: str | None, point_is_usual: bool) -> None:
        self._kind = kind
        self._decimal = decimal
        self._point_is_usual = point_is_usual
        self.units: set[str] = set()  # those met so far, with % and "" for a bare number

    def read(self, cells: Sequence[Cell]) -> list[float]:
        """The cells' values, NaN where one is missing."""
        self._decimal = self._decimal or self._find_decimal(cells)
        values = []
        for cell in cells:
            value, unit = self._measured(cell)
            if unit not in self.units and (unit or abs(value) > 0):  # 0 needs no unit
                self.units.add(unit)
                if mixture := mixed(self.units):
                    raise CellError(cell, f"mixes the units {mixture}. Use one, or give merge=")
            values.append(value)
        return values

    def _measured(self, cell: Cell) -> tuple[float, str]:
        if not isinstance(cell, str):
            return cell, ""
        mark = self._decimal or "."
        # Most cells of a large log are plain, and float() is many times quicker than a pattern.
        plain = cell if mark == "." else "" if "." in cell else cell.replace(",", ".")
        try:
            return float(plain.replace("_", "?")), ""
        except ValueError:
            text, unit = _without_unit(folded(cell))
        if is_missing(text) or _NO_NUMBER.fullmatch(text):
            return math.nan, ""
        if text in _WORDS and self._kind != "length":
            return _WORDS[text], ""
        value = parse(text, mark)
        if value is None and parse(text, "," if mark == "." else ".") is not None:
            raise CellError(cell, f"does not have the column's decimal mark, {mark!r}. Correct it")
        if (
            value is None
            or (unit and self._kind == "count")
            or (unit == "%" and self._kind == "length")
        ):
            raise CellError(cell, _ADVICE.get(self._kind, _ADVICE["reward"]))
        return value, unit

    def _find_decimal(self, cells: Sequence[Cell]) -> str | None:
        unclear = {}
        for cell in cells:
            if isinstance(cell, str) and ("." in cell or "," in cell):
                with_point = parse(cell, ".")
                with_comma = parse(cell, ",")
                if with_point is not None and with_comma is not None:
                    unclear[cell] = {".": with_point, ",": with_comma}
                elif with_point is not None or with_comma is not None:
                    return "." if with_comma is None else ","
        if not unclear:
            return None
        if self._point_is_usual and (self._kind == "count" or all("." in c for c in unclear)):
            return "."
        possible: dict[str, Callable[[float], bool]] = {
            "count": float.is_integer,
            "reward": lambda value: 0 <= value <= 1,
        }
        if fits := possible.get(self._kind):
            marks = [m for m in ".," if all(fits(both[m]) for both in unclear.values())]
            if len(marks) == 1:
                return marks[0]
        cell, both = next(iter(unclear.items()))
        raise CellError(
            cell,
            f"could be {both['.']:.12g} or {both[',']:.12g}. "
            "Give decimal='.' for the first or decimal=',' for the second",
        )


def mixed(units: set[str]) -> str:
    """The units' names if they disagree, as 1k beside 500 does, and 0.5% beside 0.8."""
    return "" if len(units) < 2 else " and ".join(unit or "none" for unit in sorted(units))


def _without_unit(text: str) -> tuple[str, str]:
    """A % sign stays, since it changes the number."""
    found = re.fullmatch(r"(.*\d) ?([^\W\d_][^\d\s]*)", text)
    if found:
        return found[1], found[2]
    return text, "%" if text.endswith("%") else ""


def is_number(cell: Cell) -> bool:
    return any(form.fullmatch(folded(cell)) for form in _FORMS.values())


def is_result(cell: Cell) -> bool:
    return is_number(_without_unit(folded(cell))[0]) or folded(cell) in _WORDS


def parse(cell: Cell, mark: str) -> float | None:
    """The number in a cell if `mark` is its decimal mark, else None."""
    text = _without_unit(folded(cell))[0].replace("−", "-")
    if not _FORMS[mark].fullmatch(text):
        return None
    digits = re.sub(rf"[^-+\de{mark}]", "", text).replace(mark, ".")
    # In decimal, so that 1.1% is exactly the float 0.011.
    return float(Decimal(digits).scaleb(-2) if "%" in text else digits)


def is_no_link(cell: Cell) -> bool:
    """Whether a matrix's cell is blank, 0, negative or infinite."""
    return is_missing(cell) or bool(_NO_LINK.fullmatch(folded(cell)))


def length_in(cell: Cell) -> float:
    """A matrix's cell under either decimal mark: 0 for no link, and NaN for text."""
    return 0 if is_no_link(cell) else parse(cell, ".") or parse(cell, ",") or math.nan


def are_lengths(cells: Sequence[Cell]) -> bool:
    return all(length_in(cell) >= 0 for cell in cells)
