"""What one cell means as a label, a column's name or an answer."""

import re
import unicodedata
from typing import Any

from fccma2b_env.problem import checks

# Fractions from a workbook or a DataFrame stay numbers, so no decimal mark applies to them.
Cell = str | float

_MISSING = re.compile(r"|na|n/a|nan|null|<na>|\\n|#n/a|#(div/0|value|ref|num|null)!|#name\?")
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_WORDS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|all|overall|average|mean|gesamt|summe|totale")


def as_cell(value: object) -> Cell:
    if isinstance(value, float):
        # pandas turns whole numbers into floats when one is missing.
        return str(int(value)) if value.is_integer() else float(value)
    return "" if value is None else str(value)


def label(cell: object) -> str:
    """A cell as typed, but for differences that nobody can see."""
    text = str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\ufeff", "")
    return text.strip(" \t\r\n\0").strip()


def folded(cell: object) -> str:
    """A form in which letter case, spacing and character width do not count."""
    return " ".join(unicodedata.normalize("NFKC", label(cell)).casefold().split())


def answer(cell: Any) -> str:
    """A form in which Yes, "yes.", TRUE, 1 and 1.0 are equal."""
    text = folded(cell)
    text = text.rstrip(".") or text
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _WORDS.get(text, text)


def as_list(given: Any) -> list[Any]:
    """The values of an option that takes none, one or several."""
    if checks.is_listing(given):
        return list(given)
    return [] if given is None else [given]


def answers(given: object) -> set[str]:
    return {answer(as_cell(value)) for value in as_list(given)}


def is_missing(cell: object) -> bool:
    """Whether an outcome or an answer is absent. As a label, NA is a name like any other."""
    return bool(_MISSING.fullmatch(folded(cell)))


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(folded(name).rstrip(":")))


def natural_order(name: str) -> tuple[list[Any], str]:
    """A sort key that puts item 2 before item 10."""
    parts = re.split(r"([0-9]{1,100})", name.casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name
