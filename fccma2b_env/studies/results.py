"""A study's results, read from its folder."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.definitions import BANDS
from fccma2b_env.problem import checks
from fccma2b_env.problem.settings import SETTINGS
from fccma2b_env.reports import formats, tables
from fccma2b_env.reports.comparison import Comparison, JobResult
from fccma2b_env.reports.naming import Names
from fccma2b_env.reports.paper import PaperTable
from fccma2b_env.studies.axes import shown_values
from fccma2b_env.studies.shipped import shipped_parts
from fccma2b_env.studies.store import load_runs, write_atomically
from fccma2b_env.studies.upgrade import read_upgraded

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_ROWS = 200


class StudyResults(Comparison):
    """The finished runs of a study.

    Attributes:
        folder: Where they are stored, if they are.
        study: The resolved study, with its seeds and the package versions, as in `study.json`.
    """

    def __init__(
        self, folder: Path, study: dict[str, Any], parts: Mapping[str, list[Result]]
    ) -> None:
        super().__init__(study, parts)
        self.folder: Path | None = folder

    def _matching(self, policies: Sequence[str], point: Mapping[str, Any]) -> list[JobResult]:
        for policy in policies:
            checks.choice("policy", policy, self.policies)
        # A swept list or table is stored as its text.
        wanted = {key: shown_values(key, [value])[0] for key, value in point.items()}.items()
        jobs = [
            job for job in self._jobs if job.policy in policies and wanted <= job.values.items()
        ]
        if not jobs:
            raise self._not_one_point(0)
        return sorted(jobs, key=lambda job: [*policies].index(job.policy))

    def _not_one_point(self, count: int) -> ValueError:
        return ValueError(
            f"That names {count} points. Give one of {checks.shown(self.points)}, as keywords or "
            "with --at KEY=VALUE. Only those keys name a point."
        )

    def result(self, policy: str, /, **point: Any) -> Result:
        """The arrays of one policy at one point, as in `result("aae-lcb", delay=1000)`."""
        job, *others = self._matching([policy], point)
        if others:
            raise self._not_one_point(1 + len(others))
        if job.unsuited:
            raise ValueError(f"{policy} does not apply at that point. {job.unsuited}")
        if not isinstance(job.result, Result):
            raise ValueError(f"No run of {policy} has finished at that point.")
        return job.result._named(policy)

    def plot(
        self,
        x: str = "slot",
        y: str = "regret",
        ax: "Axes | None" = None,
        *,
        policies: Sequence[str] | None = None,
        band: str = "safe",
        labels: Mapping[str, str] | None = None,
        **point: Any,
    ) -> "Axes":
        """Draw each policy's mean of a metric, with its safe 95% interval.

        Args:
            x: "slot", a swept key, "case", a metric, or any numeric setting in which the points
                differ, such as "n_arms".
            y: A metric: "regret", "worst_agent_regret", "honest_regret", "messages", "numbers",
                "hops", "cost", "regret_with_cost", "score", "simple_regret", "wrong",
                "last_answer_slot", or a record's name.
            ax: The axes to draw on; by default those of a new figure.
            policies: Draw only these. Colours go by their order.
            band: "standard_error" draws that in place of the safe interval.
            labels: New names for policies, keys, cases and metrics, which may hold `$math$`.
            **point: Draw only the points with these values, as in `delay=1000`.
        """
        from fccma2b_env.reports.charts import chart
        from fccma2b_env.reports.look import Look

        look = Look(band=band, names=self._names(labels))
        return chart(self, x, y, ax, look, self._chosen(policies, point))

    def _chosen(self, policies: Sequence[str] | None, point: Mapping[str, Any]) -> list[JobResult]:
        return self._matching(
            [policies] if isinstance(policies, str) else policies or self.policies, point
        )

    def _names(self, labels: Mapping[str, str] | None) -> Names:
        names = Names(labels)
        words = [own for point in self.points for own in point.values() if isinstance(own, str)]
        keys = [
            *self.points[0],
            *SETTINGS,
            *(key for key in names.labels if key.startswith("payoff.")),
        ]
        names.require_among(["policy", *self.policies, *words, *self._metrics, *keys])
        return names

    def table(
        self,
        metrics: str | Sequence[str] | None = None,
        rows: str = "policy",
        columns: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        policies: Sequence[str] | None = None,
        **point: Any,
    ) -> "pd.DataFrame":
        """The means of some metrics, with one key down and another across.

        Args:
            metrics: Names of metrics or records; by default the regret plus any cost of messages.
            rows: "policy", "case", a swept key, or a numeric setting in which the points differ.
            columns: Likewise; by default the first other key. Any further key adds to the rows.
            labels: New names for policies, keys, cases and metrics.
            policies: Only these, in this order.
            **point: Only the points with these values, as in `delay=1000`.
        """
        jobs = self._chosen(policies, point)
        return PaperTable(self, jobs, metrics, rows, columns, self._names(labels)).frame()

    def latex(
        self,
        metrics: str | Sequence[str] | None = None,
        rows: str = "policy",
        columns: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        policies: Sequence[str] | None = None,
        band: str = "standard_error",
        **point: Any,
    ) -> str:
        """The same as a `tabular`. In bold at each point are the best, and all it does not beat.

        `labels` may hold `$math$`, and all other text stays text. With `band="safe"`, each mean has
        its safe 95% interval in place of its standard error, if the metric has one. A dagger marks
        a choice that its tuning doubted.
        """
        jobs = self._chosen(policies, point)
        table = PaperTable(self, jobs, metrics, rows, columns, self._names(labels))
        return table.latex(checks.choice("band", band, BANDS))

    def frame(self) -> "pd.DataFrame":
        """A tidy frame, with one row for each run."""
        return tables.as_frame(tables.run_rows(self))

    def summary(self, *, labels: Mapping[str, str] | None = None) -> "pd.DataFrame":
        """Regret with its safe interval, median and worst; messages; and the parameters.

        Args:
            labels: New names for policies, keys and cases.
        """
        new = self._names(labels).labels
        rows = formats.relabelled(tables.summary_rows(self), lambda name: new.get(name, name))
        return tables.as_frame(rows)

    def differences(self, metric: str | None = None) -> "pd.DataFrame":
        """Each pair of policies at each point, on the seeds that both have played.

        `verdict` says whether `policy` is "better" or "worse" than `minus`, or is "undecided". It
        follows from `safe_low` and `safe_high`, which are corrected for the number of pairs at that
        point, and may draw on one policy's further runs. `share_ahead` is the share of the runs in
        which `policy` does better. A metric without a plausible limit has its standard error in
        place of the interval, and a record without a direction is "lower" or "higher".

        Args:
            metric: Any metric, or a record's name; by default the regret plus any cost of
                messages. Lower is better, but for the scores.
        """
        chosen = self._metric(metric)
        return tables.as_frame(tables.difference_rows(self, chosen))

    def tried(self) -> "pd.DataFrame":
        """The candidates of each tuned policy, with their regret on the tuning seeds."""
        return tables.as_frame(tables.tuning_rows(self))

    def report(
        self,
        out: str | Path | None = None,
        *,
        theory: bool = False,
        width: float | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        metric: str | None = None,
        band: str = "safe",
        x: str | None = None,
        labels: Mapping[str, str] | None = None,
        metrics: Sequence[str] | None = None,
        rows: str = "policy",
        columns: str | None = None,
        policies: Sequence[str] | None = None,
    ) -> Path:
        """Write figures, tables and a page, and return the page.

        Args:
            out: The folder for them; by default `report`, in the result folder.
            theory: Draw the appendix's bounds over the regret curves.
            width: Of each figure, in inches.
            xscale: "linear" or "log"; by default whichever suits the values.
            yscale: The same, upwards.
            metric: What the figures of sweeps and of messages show in place of regret. A study
                that ranks by a payoff's own metric shows that.
            band: "safe", for safe 95% intervals in figures and `table.tex`, or "standard_error".
            x: A numeric setting against which to draw the cases.
            labels: New names in the figures and tables. The CSV files keep the old ones.
            metrics: Those of `table.tex`; by default `metric`, or the regret plus any cost.
            rows: Its rows, as for `latex`.
            columns: Its columns.
            policies: Its policies.
        """
        from fccma2b_env.reports.look import Look
        from fccma2b_env.reports.page import PAGE, report_files

        ranked = self._metrics.get(self._ranked_metrics[0].name)
        if metric is None and ranked and ranked.is_total:
            metric = ranked.name
        scales: dict[str, Any] = {"width": width, "xscale": xscale, "yscale": yscale}
        look = Look(
            theory=theory, metric=metric, band=band, x=x, names=self._names(labels), **scales
        )
        if (out := out or (self.folder and self.folder / "report")) is None:
            raise ValueError('These results have no folder. Name one, as in report("report").')
        if not any(job.runs for job in self._jobs):
            raise ValueError(
                f"No run in {self.folder} has finished, so there is nothing to report."
            )
        chosen = metrics or metric
        table = self.latex(chosen, rows, columns, labels=labels, policies=policies, band=band)
        for name, content in itertools.chain(report_files(self, look), [("table.tex", table)]):
            write_atomically(Path(out, name), content)
        return Path(out, PAGE)

    def __repr__(self) -> str:
        runs = sum(job.runs for job in self._jobs)
        planned = sum(job.planned_runs for job in self._planned_jobs())
        place = f", in {self.folder}" if self.folder else ""
        return f"StudyResults({self.study['title']!r}, {runs} of {planned} runs{place})"

    def _repr_html_(self) -> str:
        rows = tables.summary_rows(self)
        more = ""
        if len(rows) > _MOST_ROWS:
            more = f"<p>The first {_MOST_ROWS} rows: summary() has all.</p>"
        return formats.as_html(formats.readable(rows[:_MOST_ROWS])) + more


def load_results(folder: str | Path) -> StudyResults:
    """Open a result folder, finished or not. Nothing in it is changed."""
    folder = Path(folder)
    study = read_upgraded(folder)
    parts = {}
    for key in dict.fromkeys(job["key"] for job in study["cells"]):
        parts[key], damaged = load_runs(folder, key)
        for path in damaged:
            warnings.warn(f"{path} is damaged and left out. Run the study again.", stacklevel=2)
    return StudyResults(folder, study, parts | shipped_parts(folder, study))
