"""What the command line shows. Users' text is never read as markup."""

import threading
import time
from collections.abc import Iterable
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from fccma2b_env.benchmark.runs import warm_up
from fccma2b_env.jit.compiling import on_compiling
from fccma2b_env.reports.formats import is_numeric
from fccma2b_env.studies.estimate import Work, cost_of, may_be_long
from fccma2b_env.studies.resume import Progress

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
        self._task = self._bar.add_task("", total=1)
        self._started = self._next_line = time.monotonic()
        self._has_said_compiling = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        console.print(text)

    def _say_compiling(self) -> None:
        if not self._has_said_compiling:
            self._has_said_compiling = True
            console.print(
                "Compiling, which takes some seconds. Our own code is cached for next time."
            )

    def prepare(self, policies: Iterable[Any]) -> None:
        # The compiler does not stop for Ctrl-C, so it works in a thread while this one listens.
        with on_compiling(self._say_compiling):
            thread = threading.Thread(target=warm_up, args=(policies,), daemon=True)
            thread.start()
            while thread.is_alive():
                thread.join(0.1)
        if console.is_terminal:
            self._bar.start()

    def expect(self, work: list[Work], workers: int) -> None:
        if may_be_long(work):
            self.prepare(
                [policy for each in work if each.most for policy in each.run_spec.policies]
            )
            if cost := cost_of(work, workers):
                console.print(cost)

    def show(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        done, now = f"{runs_done:,} of {runs_planned:,} runs", time.monotonic()
        if console.is_terminal:
            self._bar.update(self._task, completed=fraction, description=done)
        elif now >= self._next_line:
            self._next_line = now + max(_SECONDS_PER_LINE, (now - self._started) / 20)
            console.print(f"{fraction:6.1%}  {done}")
