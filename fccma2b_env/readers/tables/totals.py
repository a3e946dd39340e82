"""Rows that sum up the others. One is left out if that is sure, and refused if it only may be."""

import numpy as np

from fccma2b_env.readers import cells
from fccma2b_env.readers.tables.columns import ROW, Columns, each


def skip_totals(data: Columns, names: list[int], values: list[int], may_pass_1: bool) -> None:
    """`names` are columns of labels, and `values` those of the numbers that a total would add."""
    columns = [data[column] for column in values]
    is_called = np.any([each(data[column], cells.is_total) for column in names] or [False], axis=0)
    is_called = np.broadcast_to(is_called, len(data[ROW]))
    if is_called.sum() > 1 and all(np.isin(own[is_called], (0, 1)).all() for own in columns):
        return  # the events of an arm with such a name
    row = int(is_called.argmax()) if is_called.any() else len(is_called) - 1
    is_sum = all(_is_near(own[row], np.nansum(np.delete(own, row))) for own in columns)
    stands_out = is_sum and any(
        own[row] > np.nanmax(np.delete(own, row), initial=0) for own in columns
    )
    is_average = all(_is_near(own[row], _mean(np.delete(own, row))) for own in columns)
    is_no_outcome = stands_out and not may_pass_1 and any(own[row] > 1 for own in columns)
    if len(is_called) > 2 and (is_no_outcome or (is_called.sum() == 1 and (is_sum or is_average))):
        data.skip(data[ROW] == data[ROW][row], "a total of the others")
    elif is_called.any() or (stands_out and may_pass_1):
        number = int(data[ROW][row])
        raise ValueError(
            f"In {data.table.name}, {data.table.row_name(number)} may be a total of the others. "
            f"If it is, give skip_rows=[{number}], with any other such rows; else skip_rows=[]."
        )


def _mean(values: np.ndarray) -> float:
    return np.nansum(values) / max(1, (~np.isnan(values)).sum())


def _is_near(value: float, total: float) -> bool:
    return bool(np.isclose(value, total, rtol=0.005))  # a total may be rounded
