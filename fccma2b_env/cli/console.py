"""What the command line shows. Users' text is never read as markup."""

import sys
import textwrap
import threading
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Self

from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from fccma2b_env.evaluation.batch import warm_up
from fccma2b_env.evaluation.run_loop import Progress
from fccma2b_env.policy.declarations import Policy
from fccma2b_env.reports.formats import is_numeric

MOST_ROWS = 250
_GAP = 2  # between columns
_NARROWEST_TEXT = 24
_SECONDS_PER_LINE = (0.5, 600)  # in a log file: at first, and at most

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def wrapped(text: str) -> str:
    """Fit each line to the terminal. A word is never broken, since it may be a path to copy."""
    wrapper = textwrap.TextWrapper(
        console.width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, text.split("\n")))


def say(text: str, style: str | None = None) -> None:
    console.print(wrapped(text), style=style)


def warn(text: object) -> None:
    say(f"Warning: {text}", style="yellow")


def show_table(rows: list[dict[str, str]], title: str = "", n_needed: int = 1) -> None:
    """Wrap headers and long texts, and drop the last columns but those needed, until it fits."""
    widths = {column: _least_width(rows, column) for column in rows[0]}
    while len(widths) > n_needed and _spare(widths) < 0:
        widths.popitem()
    texts = [column for column in widths if not is_numeric(rows, column)] or [*widths]
    for _ in range(-_spare(widths)):
        widest = max(texts, key=widths.__getitem__)
        widths[widest] = max(1, widths[widest] - 1)
    # What room is left unwraps the cells first, and then the headers.
    for needs in (_widest_cell, lambda _, column: cell_len(column)):
        for column, width in widths.items():
            missing = needs(rows, column) - width
            is_worth_it = needs is _widest_cell or missing <= _spare(widths)
            widths[column] += max(0, min(missing, _spare(widths))) * is_worth_it
    table = Table(box=None, header_style="bold", pad_edge=False)
    for column, width in widths.items():
        justify: JustifyMethod = "right" if is_numeric(rows, column) else "left"
        table.add_column(Text(column), justify=justify, width=width, overflow="fold")
    for row in rows:
        table.add_row(*(Text(row[column]) for column in widths))
    say(f"\n{title}" if title else "", style="bold")
    console.print(table, soft_wrap=False)


def _spare(widths: dict[str, int]) -> int:
    return console.width - sum(widths.values()) - _GAP * (len(widths) - 1)


def _widest_cell(rows: list[dict[str, str]], column: str) -> int:
    return max(cell_len(row[column]) for row in rows)


def _least_width(rows: list[dict[str, str]], column: str) -> int:
    """Numbers and intervals stay on one line, and so do words that are not very long."""
    cells = _widest_cell(rows, column)
    if not is_numeric(rows, column):
        cells = min(cells, _NARROWEST_TEXT)
    return max(cells, *(min(cell_len(word), _NARROWEST_TEXT) for word in column.split(" ")))


class TerminalProgress(Progress):
    """A progress bar on a terminal, and ever rarer lines on stderr anywhere else."""

    def __init__(self) -> None:
        self._bar = ProgressBar(
            BarColumn(),
            TextColumn("{task.percentage:>5.1f}%  {task.description}"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
        )
        self._bar.add_task("", total=1)
        (self._task,) = self._bar.tasks
        self._started = self._next_line = time.monotonic()
        self.has_begun = False
        self.is_compiling = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        say(text)

    def advise(self, text: str) -> None:
        say(text, style="yellow")

    def begin(self) -> None:
        self.has_begun = True

    def prepare(self, policies: Iterable[Policy]) -> None:
        # The compiler does not stop for Ctrl-C, so it works in a thread while this one listens.
        thread = threading.Thread(target=warm_up, args=(policies,), daemon=True)
        self.is_compiling = True
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
        self.is_compiling = False
        if console.is_terminal:
            self._bar.start()

    def show(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        done = f"{runs_done:,} of {runs_planned:,} runs"
        now = time.monotonic()
        if fraction < self._task.completed:  # another phase has started
            self._bar.reset(self._task.id)
        self._bar.update(self._task.id, completed=fraction, description=done)
        if not console.is_terminal and now >= self._next_line:
            least, most = _SECONDS_PER_LINE
            self._next_line = now + min(most, max(least, (now - self._started) / 2))
            seconds = self._task.time_remaining
            left = f", {timedelta(seconds=seconds)} left at this pace" if seconds else ""
            print(f"{fraction:6.1%}  {done}{left}", file=sys.stderr, flush=True)
