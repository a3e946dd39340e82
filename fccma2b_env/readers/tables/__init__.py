"""Problems from tables: logs of events, successes and trials, or workers' answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from fccma2b_env.problem.problem import Problem
from fccma2b_env.readers.notes import Notes, options_of
from fccma2b_env.readers.tables.forms import read_records
from fccma2b_env.readers.tables.logs import checked_rescale
from fccma2b_env.readers.tables.tallies import tally

Column = str | int
Columns = Column | Sequence[Column] | None


def from_table(
    source: object,
    *,
    arm: Columns = None,
    outcome: Columns = None,
    successes: Columns = None,
    trials: Columns = None,
    weight: Column | None = None,
    agent: Columns = None,
    by_agent: bool = False,
    minimize: bool = False,
    answer: Column | None = None,
    gold: Column | None = None,
    gold_file: object = None,
    item: Column | None = None,
    wide: bool | str = False,
    replay: bool = False,
    merge: Mapping[str, Mapping[Any, Any]] | None = None,
    success: object = None,
    missing: object = None,
    header: bool | None = None,
    skip_rows: Sequence[int] | None = None,
    rescale: bool | Sequence[float] = False,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Problem:
    """Build a problem from a table. Its `notes` say what was read and what was skipped.

    Name the results with `outcome`, with `successes` and `trials`, or with `answer` and `gold`;
    or give `wide=True` for a column per arm.

    Args:
        source: The path of a text table, an .xlsx workbook or a Parquet file, or a DataFrame.
        arm: The column, or columns, that name the arm. With `wide=True`, the arms' own
            columns; by default all those without another role.
        outcome: The column of each event's result: a number, a percentage or yes/no.
        successes: The column that counts successes.
        trials: The column that counts trials. For arms side by side, `arm` and the results are
            lists of equal length. Without `arm`, each row is an arm.
        weight: The column that says how often a row's outcome was met.
        agent: The column, or columns, that name the site. Its local arms are those that it used,
            and its rate is its volume over the largest. Without it, local sets are generated.
        by_agent: Give each site its own means, where they would be pooled.
        minimize: Whether the outcome is bad, so that the reward is 1 − outcome.
        answer: The column of workers' answers. A correct one is a success.
        gold: The column of correct answers; with `wide="rows"` and no `gold_file`, their row.
        gold_file: A second table, with the columns `item` and `gold`.
        item: The column that names what was asked.
        wide: True or "columns" for a column per arm or worker, "rows" for a row per worker.
        replay: With `wide=True`, slot t pays row t, as a `RewardTable`.
        merge: Codes to replace, by column, as in `{"dose": {"H": "M"}}`.
        success: The value, or values, of `outcome` that count as 1. Others count as 0.
        missing: The value, or values, that stand for no result, such as 99.
        header: If false, columns are numbered from 0, and a gold file has item and label.
        skip_rows: The rows to leave out, from 1. Any list also says that no other is a total.
        rescale: Map outcomes to [0, 1] from `[low, high]`, or from their own range if True.
        decimal: "." or ",", for a file in which 1.234 could be either.
        sheet: The name of the sheet, if several have the columns.
        encoding: The text encoding, if detection gets it wrong.
        **settings: Settings of `Problem`, which override those derived from the table.

    Raises:
        ValueError: If the table is wrong or ambiguous. The message names the row and the fix.
    """
    options = options_of(from_table, locals())
    notes = Notes()
    options.wide = wide or None
    options.rescale = checked_rescale(rescale)
    options.by_agent = by_agent or None
    options.replay = replay or None
    if (
        "personal" in settings
        and agent is not None
        and not (by_agent or "means_spread" in settings)
    ):
        raise ValueError("personal does nothing while the sites are pooled. Give by_agent=True.")
    return notes.problem(tally(read_records(source, options, notes), options, notes), settings)
