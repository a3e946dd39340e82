"""The result of some runs of one policy on one problem."""

import inspect
from typing import TYPE_CHECKING, Any

from fccma2b_env.metrics.runs import Runs
from fccma2b_env.reports import formats, tables
from fccma2b_env.reports.comparison import Comparison

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Result(Runs):
    __doc__ = inspect.getdoc(Runs)
    __slots__ = ("_label",)  # the policy's name, which is no part of the runs

    def _named(self, label: str) -> "Result":
        object.__setattr__(self, "_label", label)
        return self

    def _alone(self, label: str | None = None) -> Comparison:
        return Comparison.of_one(label or getattr(self, "_label", "policy"), self)

    def summary(self) -> "pd.DataFrame":
        """One row: the mean regret with its safe interval, the median, the worst, and messages."""
        return tables.as_frame(tables.summary_rows(self._alone()))

    def frame(self) -> "pd.DataFrame":
        """A tidy frame, with one row for each run."""
        return tables.as_frame(tables.run_rows(self._alone()))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        x: str = "slot",
        y: str = "regret",
        label: str | None = None,
        band: str = "safe",
    ) -> "Axes":
        """Draw a metric against slots or another metric. Pass one `ax` to several results.

        `band` is "safe", for the safe 95% interval, or "standard_error". A metric without a
        plausible limit, such as messages, always has the latter.
        """
        from fccma2b_env.reports.charts import chart
        from fccma2b_env.reports.look import Look

        return chart(self._alone(label), x, y, ax, Look(band=band))

    def __getstate__(self) -> dict[str, Any]:
        beside = {"_label": getattr(self, "_label", "policy"), "_directions": self._directions}
        return vars(self) | beside

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"records": {}, "totals": {}, "random_totals": {}} | state)
        self._named(vars(self).pop("_label", "policy"))
        self._with_directions(vars(self).pop("_directions", {}))

    def __repr__(self) -> str:
        return f"Result(runs={len(self.seeds)}, mean regret {self.regret.mean():,.1f})"

    def _repr_html_(self) -> str:
        return formats.as_html(formats.readable(tables.summary_rows(self._alone())))


Result.__module__ = "fccma2b_env"  # pickles name it so, and its file is free to move
