"""What the command line shows. Users' text is never read as markup."""

import threading
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from fccma2b_env.evaluation.batch import warm_up
from fccma2b_env.evaluation.run_loop import Progress
from fccma2b_env.policy.declarations import Policy
from fccma2b_env.reports.formats import is_numeric

MOST_ROWS = 250
_SECONDS_PER_LINE = 0.5  # in a log file; it grows, so that a long run does not flood the log

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_table(rows: list[dict[str, str]], title: str = "") -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for column in rows[0]:
        justify: Any = "right" if is_numeric(rows, column) else "left"
        table.add_column(Text(column), justify=justify)
    for row in rows:
        table.add_row(*map(Text, row.values()))
    console.print(f"\n{title}" if title else "", style="bold")
    Console(width=10_000).print(table)  # so that no name is broken in two


class TerminalProgress(Progress):
    """A progress bar on a terminal, and lines of progress anywhere else."""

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        console.print(text)

    def advise(self, text: str) -> None:
        console.print(text, style="yellow")

    def begin(self) -> None:
        self.has_begun = True

    def prepare(self, policies: Iterable[Policy]) -> None:
        # The compiler does not stop for Ctrl-C, so it works in a thread while this one listens.
        thread = threading.Thread(target=warm_up, args=(policies,), daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
        if console.is_terminal:
            self._bar.start()

    def show(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        done = f"{runs_done:,} of {runs_planned:,} runs"
        now = time.monotonic()
        if fraction < self._task.completed:  # another phase has started
            self._bar.reset(self._task.id)
        self._bar.update(self._task.id, completed=fraction, description=done)
        if not console.is_terminal and now >= self._next_line:
            self._next_line = now + max(_SECONDS_PER_LINE, (now - self._started) / 20)
            seconds = self._task.time_remaining
            left = f", {timedelta(seconds=seconds)} left at this pace" if seconds else ""
            console.print(f"{fraction:6.1%}  {done}{left}")
