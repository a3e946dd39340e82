"""Tables of outcomes, and tables of successes and trials."""

import math
from typing import Any

import numpy as np
import pandas as pd

from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.readers import cells
from fccma2b_env.readers.notes import quoted
from fccma2b_env.readers.numbers import mixed
from fccma2b_env.readers.tables.columns import GROUP, ROW, Columns, each, labels
from fccma2b_env.readers.tables.tallies import Events
from fccma2b_env.readers.tables.totals import skip_totals

_MOST_RISING = 7  # results may rise by 1 for as many rows as a scale has steps


def checked_rescale(rescale: Any) -> bool | tuple[float, float] | None:
    if rescale is None or isinstance(rescale, bool):
        return rescale or None
    if checks.is_listing(rescale) and len(rescale) == 2:
        low, high = checks.numeric("rescale", rescale, 1).tolist()
        if -math.inf < low < high < math.inf:
            return low, high
    raise ValueError(
        f"rescale must be true, false or [low, high] with low < high; got {checks.shown(rescale)}."
    )


def records(data: Columns, at: Any, results: list[int], options: Any, readers: Any) -> Events:
    """`at` has the columns of each role, and `readers` those of the results."""
    if options.wide and len(at.others) > 1 and options.success is None:
        results = _without_row_numbers(data, results, options.rescale)
    data.skip_blank(at.agent)
    added = at.weight or (results if options.success is None else [])
    if added and options.skip_rows is None:
        captions = at.captions + at.agent + ([] if options.wide else at.arm)
        texts = [text for column in captions for text in data[column].categories]
        if options.wide or at.trials or any(map(cells.is_total, texts)):
            skip_totals(data, captions, added, bool(at.trials or at.weight or options.rescale))
    has_blanks = any(_is_missing(data[column]).any() for column in at.successes or results)
    arms, result, counts = _long_form(data, at, results, options)
    if options.success is not None:
        data[result] = _successes(data, result, options.success)
    for column in at.successes[:1] + counts:
        values = data[column]
        wrong = (values < 0) | np.isinf(values) | (np.floor(values) < values)
        data.refuse(wrong, column, "is not a count. Give a whole number, 0 or more")
    if at.trials:
        above = data[result] > data[counts[0]]
        reason = f"successes are more than the row's {data[counts[0]][above.argmax()]:.12g} trials"
        data.refuse(above, result, f"{reason}. Correct the row, or swap the columns")
    data.skip_blank(arms)
    if at.trials and options.missing is None:
        _refuse_half_counted_arms(data, arms, result, counts[0])
    data.skip_blank(counts)
    for column in counts:
        data.skip(data[column] == 0, "0 trials")
    if options.missing is None and (np.isnan(data[result]).any() or (has_blanks and options.wide)):
        _refuse_blanks_for_zeros(data, result, are_counts=bool(at.trials))
    data.skip_blank([result])
    if not (at.arm or options.wide):  # a row that was skipped is no lost arm
        data[GROUP] = data[GROUP].remove_unused_categories()
    if not at.trials:
        units = {unit for reader in filter(None, readers) for unit in reader.units}
        _scale(data, result, [data.table.header[own] for own in results], options.rescale, units)
    trials = data[counts[0]] if counts else None
    total = "" if trials is None else f" with {counted(int(trials.sum()), 'trial')}"
    noun = "value" if options.wide else "row"
    data.notes.add(f"Read {counted(len(data[ROW]), noun)}{total} from {data.table.name}.")
    names = data.names(arms, "arm")
    sites = data.names(at.agent, "agent")
    return Events(names, sites, data[result], trials, bool(at.weight), data[ROW])


def _long_form(data: Columns, at: Any, results: list[int], options: Any) -> tuple[Any, int, Any]:
    """One result in each row. Returns the columns of the arms, of the result and of its count."""

    def is_filled(group: Any) -> Any:
        return ~np.all([_is_missing(data[column]) for column in group], axis=0)

    if options.wide:
        data.stack([[column] for column in results], is_filled)
        return [GROUP], results[0], at.weight
    roles = [own for own in (at.arm, at.outcome, at.successes, at.trials) if own]
    if max(map(len, (at.outcome, at.successes, at.trials))) > 1:
        if len({*map(len, roles)}) > 1:
            raise ValueError("For arms side by side, give the columns as lists of equal length.")
        data.stack([*zip(*roles, strict=True)], is_filled)
    elif not at.arm:
        data[GROUP] = labels(range(len(data[ROW])), [*map(data.table.row_name, data[ROW].tolist())])
    return (
        at.arm[: 1 if len(roles[-1]) > 1 else None] or [GROUP],
        results[0],
        at.trials[:1] + at.weight,
    )


def _is_missing(values: Any) -> np.ndarray:
    return np.isnan(values) if isinstance(values, np.ndarray) else each(values, cells.is_missing)


def _without_row_numbers(data: Columns, results: list[int], rescale: object) -> list[int]:
    kept = [c for c in results if not _numbers_the_rows(data, c, c == results[0], rescale)]
    for column in kept:
        if cells.is_total(name := data.table.header[column]):
            raise ValueError(f"The column {name!r} may sum up the others. List the arms in arm=.")
    return kept or results


def _numbers_the_rows(data: Columns, column: int, is_first: bool, rescale: Any) -> bool:
    """Numbers that rise or fall all the way are left out if they cannot be results."""
    values = data[column]
    steps = np.diff(values[~np.isnan(values)])
    is_long = len(steps) >= _MOST_RISING
    is_whole = not (values % 1).any()
    if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
        return False
    if not (is_long or (is_first and is_whole and steps[0] > 0)):
        return False
    name = data.table.header[column]
    is_too_large = rescale is not True and np.nanmax(values) > (rescale or (0, 1))[1]
    if is_whole and (is_too_large or (is_long and (abs(steps) == 1).all())):
        data.notes.add(f"Left out {name!r}, which numbers the rows.")
        return True
    if len(steps) > 1 and (is_whole or is_first):
        raise ValueError(f"The column {name!r} may number the rows. List the arms in arm=.")
    return False


def _refuse_blanks_for_zeros(data: Columns, column: int, are_counts: bool) -> None:
    """Many logs write nothing for no click. Then no 0 is found."""
    values = data[column][~np.isnan(data[column])]
    name = data.table.header[column]
    if len(values) and (values > 0 if are_counts else values == 1).all():
        raise ValueError(
            f"The results in {data.table.name} have blanks and no 0, so a blank may mean 0. If so, "
            f"give merge={{{name!r}: {{'': 0}}}}, for each such column; to skip them, missing=''."
        )


def _refuse_half_counted_arms(data: Columns, arms: list[int], successes: int, trials: int) -> None:
    """To skip an arm's only count would give a problem without that arm."""
    is_whole = pd.Series(~np.isnan(data[successes] + data[trials]))
    is_kept = is_whole.groupby([data[arm].codes for arm in arms]).transform("any").to_numpy()
    advice = "Fill it in; or to leave the arm out, give missing=''"
    for column, lacking in ((trials, "successes"), (successes, "trials")):
        reason = f"stands beside no count of {lacking}, and its arm has no other. {advice}"
        data.refuse(~is_kept & (data[column] > 0), column, reason)


def _successes(data: Columns, column: int, success: object) -> np.ndarray:
    good = cells.answers(success)
    texts = sorted(data[column].categories)
    name = data.table.header[column]
    if not good or good - set(map(cells.answer, texts)):
        raise ValueError(
            f"success is {checks.shown(success)}, but the values in {name!r} are {quoted(texts)}. "
            "List only values that occur."
        )
    value = {
        t: 1 if cells.answer(t) in good else math.nan if cells.is_missing(t) else 0 for t in texts
    }
    ones, zeros = (quoted(t for t in value if value[t] == own) or "nothing" for own in (1, 0))
    data.notes.add(f"In {name!r}, counted {ones} as 1 and {zeros} as 0.")
    return each(data[column], value.get, np.float64)


def _scale(data: Columns, column: int, names: list[str], rescale: Any, units: set[str]) -> None:
    values = data[column]
    name = quoted(names, 4)
    if mixture := mixed(units):
        raise ValueError(f"The results mix the units {mixture}. Write them in one unit.")
    data.refuse(np.isinf(values), column, "is not a finite number. Correct the cell")
    low = float(values.min())
    high = float(values.max())
    unit = quoted(units - {"", "%"})
    if unit and not rescale:
        raise ValueError(
            f"The values in {name} have the unit {unit}, so they are no rewards from 0 to 1. "
            f"They run from {low:.12g} to {high:.12g}. Give rescale=[low, high] in that unit."
        )
    if not rescale:
        data.refuse(
            (values < 0) | (values > 1),
            column,
            f"is outside [0, 1]; the column runs from {low:.12g} to {high:.12g}. Give rescale=True "
            "for that range, or rescale=[low, high], such as [0, 100] for percentages",
        )
        if "%" in "".join(names) and "%" not in units and ((values > 0) & (values < 1)).any():
            raise ValueError(
                f"In {name}, 0.5 may mean 0.5% or a half. Give rescale=[0, 100] or rescale=[0, 1]."
            )
        return
    low, high = (low, high) if rescale is True else rescale
    if low == high:
        raise ValueError(f"Every value in {name} is {low:g}. Give rescale=[low, high].")
    outside = (values < low) | (values > high)
    data.refuse(
        outside, column, f"is outside rescale=[{low:g}, {high:g}]. Widen it, or give missing="
    )
    if high >= 10 and "%" in units:
        raise ValueError(
            f"In {name}, 45% is read as 0.45, which does not suit a range up to {high:g}. Put a "
            "% sign on every value, and leave out rescale or give it in fractions."
        )
    values -= low
    values /= high - low
    in_units = f", in units of {unit}," if unit else ""
    data.notes.add(f"Rescaled {name} from [{low:.12g}, {high:.12g}]{in_units} to [0, 1].")
