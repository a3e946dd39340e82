"""Problems from tables: logs of events, successes and trials, or workers' answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from fccma2b_env.problem.problem import Problem
from fccma2b_env.readers.notes import Notes, check_flag, check_keywords
from fccma2b_env.readers.tables.forms import Request, read_records
from fccma2b_env.readers.tables.logs import checked_rescale
from fccma2b_env.readers.tables.numbers import checked_decimal
from fccma2b_env.readers.tables.tallies import tally

__all__ = ["from_table"]


def from_table(
    source: Any,
    *,
    arm: str | Sequence[str] | None = None,
    outcome: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    agent: str | Sequence[str] | None = None,
    minimize: bool = False,
    answer: str | None = None,
    gold: str | None = None,
    gold_file: Any = None,
    item: str | None = None,
    wide: bool | str = False,
    merge: Mapping[str, Mapping[Any, Any]] | None = None,
    success: Any = None,
    rescale: bool | Sequence[float] = False,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Problem:
    """Build a problem from a table. Its `notes` say what was read and what was skipped.

    Name the results with `outcome`, with `successes` and `trials`, or with `answer` and `gold`.

    Args:
        source: The path of a delimited text file or an .xlsx workbook, or a pandas DataFrame.
        arm: The column, or columns, that name the arm. With `wide=True`, the workers' columns;
            by default all those without another role.
        outcome: The column of each event's result: a number, a percentage or yes/no.
        successes: The column that counts successes.
        trials: The column that counts trials.
        agent: The column, or columns, that name the site. Its local arms are those that it used,
            and its rate is its volume over the largest. Without it, local sets are generated.
        minimize: Whether the outcome is bad, so that the reward is 1 − outcome.
        answer: The column of workers' answers. A correct one is a success.
        gold: The column of correct answers; with `wide="rows"` and no `gold_file`, their row.
        gold_file: A second table, with the columns `item` and `gold`.
        item: The column that names what was asked.
        wide: True or "columns" for a column per worker, "rows" for a row per worker.
        merge: Codes to replace, by column, as in `{"dose": {"H": "M"}}`.
        success: The value, or values, of `outcome` that count as 1. Others count as 0.
        rescale: Map outcomes to [0, 1] from `[low, high]`, or from their own range if True.
        decimal: "." or ",", for a file in which 1.234 could be either.
        sheet: The name of the sheet, if several have the columns.
        encoding: The text encoding, if detection gets it wrong.
        **settings: Settings of `Problem`, which override those derived from the table.

    Raises:
        ValueError: If the table is wrong or ambiguous. The message names the row and the fix.
    """
    check_keywords(from_table, settings)
    check_flag("minimize", minimize)
    request = Request(
        source=source,
        arm=arm,
        outcome=outcome,
        successes=successes,
        trials=trials,
        agent=agent,
        answer=answer,
        gold=gold,
        gold_file=gold_file,
        item=item,
        wide=wide or None,
        merge=merge,
        success=success,
        rescale=checked_rescale(rescale) or None,
        decimal=checked_decimal(decimal),
        sheet=sheet,
        encoding=encoding,
    )
    notes = Notes()
    return notes.problem(tally(read_records(request, notes), minimize, notes), settings)
