"""Tables with one row for each event, and tables of successes and trials."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.readers.notes import quoted
from fccma2b_env.readers.tables import cells
from fccma2b_env.readers.tables.columns import Columns
from fccma2b_env.readers.tables.tallies import Records


def checked_rescale(rescale: Any) -> bool | tuple[float, float]:
    if rescale is None or isinstance(rescale, bool):
        return bool(rescale)
    if checks.is_listing(rescale) and len(rescale) == 2:
        low, high = checks.numeric("rescale", rescale, 1).tolist()
        if -math.inf < low < high < math.inf:
            return low, high
    raise ValueError(
        f"rescale must be true, false or [low, high] with low < high; got {checks.shown(rescale)}."
    )


def event_records(
    data: Columns,
    arms: Sequence[int],
    agents: Sequence[int],
    outcome: int,
    success: Any,
    rescale: bool | tuple[float, float],
) -> Records:
    if success is not None:
        data.numbers[outcome] = _successes(data, outcome, success)
    _keep_complete(data, arms, agents, outcome, None)
    _scale(data, outcome, rescale)
    return _records(data, arms, agents, data.numbers[outcome], None)


def count_records(
    data: Columns, arms: Sequence[int], agents: Sequence[int], successes: int, trials: int
) -> Records:
    for column in (successes, trials):
        counts = data.numbers[column]
        wrong = (counts < 0) | np.isinf(counts) | (np.floor(counts) < counts)
        data.refuse(wrong, column, "is not a count. Give a whole number, 0 or more")
    above = data.numbers[successes] > data.numbers[trials]
    data.refuse(
        above,
        successes,
        f"successes are more than the row's {data.numbers[trials][above.argmax()]:.12g} trials. "
        "Correct the row, or check that the columns are not swapped",
    )
    _keep_complete(data, arms, agents, successes, trials)
    return _records(data, arms, agents, data.numbers[successes], data.numbers[trials])


def _records(
    data: Columns,
    arms: Sequence[int],
    agents: Sequence[int],
    values: NDArray[np.float64],
    trials: NDArray[np.float64] | None,
) -> Records:
    total = "" if trials is None else f" with {counted(int(trials.sum()), 'trial')}"
    data.notes.add(f"Read {counted(len(values), 'row')}{total} from {data.table.name}.")
    return Records([data.text[c] for c in arms], [data.text[c] for c in agents], values, trials)


def _keep_complete(
    data: Columns, arms: Sequence[int], agents: Sequence[int], result: int, trials: int | None
) -> None:
    data.skip_blank([*arms, *agents])
    _skip_totals(data, [*arms, *agents], result if trials is None else trials)
    before = {column: set(data.text[column].used()) for column in (*arms, *agents)}
    for column in data.numbers:
        data.skip(np.isnan(data.numbers[column]), data.lacking(column))
    if trials is not None:
        data.skip(data.numbers[trials] == 0, "0 trials")
    for column, names in before.items():
        if lost := names.difference(data.text[column].used()):
            data.notes.warn(
                f"No row is left for {quoted(sorted(lost))} in {data.table.header[column]!r}."
            )


def _skip_totals(data: Columns, labels: Sequence[int], column: int) -> None:
    """Drop a last row that is called a total and also adds up, as a "total" hip does not."""
    values = data.numbers[column]
    for own in (data.text[each] for each in labels):
        last = own.codes[-1]
        if len(values) > 2 and cells.is_total(own.names[last]) and last not in own.codes[:-1]:
            total, count = np.nansum(values[:-1]), max(1, (~np.isnan(values[:-1])).sum())
            if np.isclose(values[-1], [total, total / count], rtol=0.005).any():
                data.skip(own.codes == last, "a total of the others")
                return


def _successes(data: Columns, column: int, success: Any) -> NDArray[np.float64]:
    given = list(success) if checks.is_listing(success) else [success]
    good = {cells.answer(cells.as_cell(value)) for value in given}
    texts, name = data.text[column], data.table.header[column]
    if not good or good - set(map(cells.answer, texts.names)):
        raise ValueError(
            f"success is {checks.shown(success)}, but the values in {name!r} are "
            f"{quoted(sorted(texts.names))}. List only values that occur."
        )
    value = {
        text: 1 if cells.answer(text) in good else math.nan if cells.is_missing(text) else 0
        for text in sorted(texts.names)
    }
    ones, zeros = (quoted(t for t in value if value[t] == own) or "nothing" for own in (1, 0))
    data.notes.add(f"In {name!r}, counted {ones} as 1 and {zeros} as 0.")
    return texts.each(value.get, np.float64)


def _scale(data: Columns, column: int, rescale: bool | tuple[float, float]) -> None:
    values, name = data.numbers[column], data.table.header[column]
    data.refuse(np.isinf(values), column, "is not a finite number. Correct the cell")
    low, high = float(values.min()), float(values.max())
    if rescale is False:
        data.refuse(
            (values < 0) | (values > 1),
            column,
            f"is outside [0, 1]; the column runs from {low:.12g} to {high:.12g}. Give rescale=True "
            "for that range, or rescale=[low, high], such as [0, 100] for percentages",
        )
        if "%" in name and ((values > 0) & (values < 1)).any():
            data.notes.warn(
                f"In {name!r}, a number without a % sign is read as a fraction. "
                "If 0.5 means 0.5%, give rescale=[0, 100]."
            )
        return
    if rescale is not True:
        low, high = rescale
        outside = (values < low) | (values > high)
        data.refuse(outside, column, f"is outside rescale=[{low:g}, {high:g}]. Widen the range")
    elif low == high:
        raise ValueError(f"Every value in {name!r} is {low:g}. Give rescale=[low, high].")
    if high >= 10 and column in data.with_percent:
        raise ValueError(
            f"In {name!r}, 45% is read as 0.45, which does not suit a range up to {high:g}. Put a "
            "% sign on every value, and leave out rescale or give it in fractions."
        )
    if high >= 10 and low >= 0 and values.max() <= 1:
        data.notes.warn(f"No value in {name!r} is above 1. If they are fractions, drop rescale.")
    values -= low
    values /= high - low
    data.notes.add(f"Rescaled {name!r} from [{low:.12g}, {high:.12g}] to [0, 1].")
