"""A study's results, read from its folder."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fccma2b_env.benchmark.results import Result, in_order_of, joined
from fccma2b_env.benchmark.studies.store import load_runs, read_manifest
from fccma2b_env.problem import checks

if TYPE_CHECKING:
    import pandas as pd


def point_name(values: Mapping[str, Any]) -> str:
    return ", ".join(
        str(value) if axis == "case" else f"{axis} = {value}" for axis, value in values.items()
    )


@dataclass(frozen=True, eq=False)
class CellResult:
    """One policy at one point. `result` is None until a run has finished."""

    policy: str
    point: int
    values: dict[str, Any]
    result: Result | None
    stored: dict[str, Any]  # its entry in the manifest

    @property
    def runs(self) -> int:
        return 0 if self.result is None else len(self.result.seeds)


class StudyResults:
    """The finished runs of a study.

    Attributes:
        folder: Where they are stored.
        study: The resolved study, with its seeds and the package versions, as in `study.json`.
    """

    def __init__(
        self, folder: Path, study: dict[str, Any], parts: Mapping[str, list[Result]]
    ) -> None:
        self.folder, self.study = folder, study
        self._cells = []
        for cell in study["cells"]:
            saved = parts.get(cell["key"])
            result = in_order_of(joined(saved), study["seeds"]) if saved else None
            result = result if result is not None and len(result.seeds) else None
            values = study["points"][cell["point"]]["values"]
            self._cells.append(CellResult(cell["policy"], cell["point"], values, result, cell))

    @property
    def policies(self) -> list[str]:
        return list(dict.fromkeys(cell.policy for cell in self._cells))

    @property
    def points(self) -> list[dict[str, Any]]:
        """Each point's case and swept values."""
        return [point["values"] for point in self.study["points"]]

    @property
    def is_complete(self) -> bool:
        return all(cell.runs == self.study["runs"] for cell in self._cells)

    def _by_point(self) -> list[list[CellResult]]:
        groups: list[list[CellResult]] = [[] for _ in self.study["points"]]
        for cell in self._cells:
            groups[cell.point].append(cell)
        return groups

    def result(self, policy: str, /, **point: Any) -> Result:
        """The arrays of one policy at one point, as in `result("aae-lcb", delay=1000)`."""
        checks.choice("policy", policy, self.policies)
        cells = [c for c in self._cells if c.policy == policy and point.items() <= c.values.items()]
        if len(cells) != 1:
            raise ValueError(
                f"That names {len(cells)} points. Give one of these as keywords: "
                f"{checks.shown(self.points)}."
            )
        if cells[0].result is None:
            raise ValueError(f"No run of {policy} has finished at that point.")
        return cells[0].result

    def _frame(self, table: str) -> "pd.DataFrame":
        import pandas as pd

        from fccma2b_env.benchmark.studies import tables

        return pd.DataFrame(getattr(tables, table)(self))

    def frame(self) -> "pd.DataFrame":
        """A tidy frame, with one row for each run."""
        return self._frame("run_rows")

    def summary(self) -> "pd.DataFrame":
        """Mean regret with its 95% interval, the worst run, and messages."""
        return self._frame("summary_rows")

    def differences(self) -> "pd.DataFrame":
        """Paired differences in regret between policies, on the seeds that both have played."""
        return self._frame("difference_rows")

    def report(self, *, theory: bool = False) -> Path:
        """Write figures, tables and a page into the folder's `report`, and return the page."""
        from fccma2b_env.benchmark.reports.page import write_report

        return write_report(self, theory)

    def __repr__(self) -> str:
        runs, planned = (
            sum(cell.runs for cell in self._cells),
            len(self._cells) * self.study["runs"],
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
