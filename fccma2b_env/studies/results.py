"""A study's results, read from its folder."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fccma2b_env.benchmark.results import Result
from fccma2b_env.problem import checks
from fccma2b_env.reports import tables
from fccma2b_env.reports.comparison import Comparison
from fccma2b_env.studies.store import load_runs, read_manifest, write_atomically

if TYPE_CHECKING:
    import pandas as pd


class StudyResults(Comparison):
    """The finished runs of a study.

    Attributes:
        folder: Where they are stored.
        study: The resolved study, with its seeds and the package versions, as in `study.json`.
    """

    def __init__(
        self, folder: Path, study: dict[str, Any], parts: Mapping[str, list[Result]]
    ) -> None:
        super().__init__(study, parts)
        self.folder = folder

    def result(self, policy: str, /, **point: Any) -> Result:
        """The arrays of one policy at one point, as in `result("aae-lcb", delay=1000)`."""
        checks.choice("policy", policy, self.policies)
        cells = [c for c in self._cells if c.policy == policy and point.items() <= c.values.items()]
        if len(cells) != 1:
            raise ValueError(
                f"That names {len(cells)} points. Give one of these as keywords: "
                f"{checks.shown(self.points)}."
            )
        if cells[0].unsuited:
            raise ValueError(f"{policy} does not apply at that point. {cells[0].unsuited}")
        if cells[0].result is None:
            raise ValueError(f"No run of {policy} has finished at that point.")
        return cells[0].result

    def frame(self) -> "pd.DataFrame":
        """A tidy frame, with one row for each run."""
        return tables.as_frame(tables.run_rows(self))

    def summary(self) -> "pd.DataFrame":
        """Mean regret with its 95% interval, the worst run, and messages."""
        return tables.as_frame(tables.summary_rows(self))

    def differences(self) -> "pd.DataFrame":
        """Paired differences in regret between policies, on the seeds that both have played."""
        return tables.as_frame(tables.difference_rows(self))

    def report(self, *, theory: bool = False) -> Path:
        """Write figures, tables and a page into the folder's `report`, and return the page."""
        from fccma2b_env.reports.page import PAGE, report_files

        if not any(cell.runs for cell in self._cells):
            raise ValueError(
                f"No run in {self.folder} has finished, so there is nothing to report."
            )
        for name, content in report_files(self, theory):
            write_atomically(self.folder / "report" / name, content)
        return self.folder / "report" / PAGE

    def __repr__(self) -> str:
        runs, planned = (
            sum(cell.runs for cell in self._cells),
            len(self._planned_cells()) * self.study["runs"],
        )
        return f"StudyResults({self.study['title']!r}, {runs} of {planned} runs, in {self.folder})"


def load_results(folder: str | Path) -> StudyResults:
    """Open a result folder, finished or not. Nothing in it is changed."""
    folder = Path(folder)
    study, parts = read_manifest(folder), {}
    for key in dict.fromkeys(cell["key"] for cell in study["cells"]):
        parts[key], damaged = load_runs(folder, key)
        for path in damaged:
            warnings.warn(f"{path} is damaged and left out. Run the study again.", stacklevel=2)
    return StudyResults(folder, study, parts)
