"""A paper's table: chosen metrics, with policies one way and a key the other."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fccma2b_env.metrics.definitions import BAND_WORDS, STANDARD_ERROR, Metric
from fccma2b_env.metrics.statistics import standard_error
from fccma2b_env.problem import checks
from fccma2b_env.reports.comparison import Comparison, JobResult
from fccma2b_env.reports.latex import latex_text, packages_line
from fccma2b_env.reports.naming import Names, with_formulas
from fccma2b_env.reports.point_settings import along
from fccma2b_env.reports.rankings import Standings
from fccma2b_env.reports.ticks import named_value

if TYPE_CHECKING:
    import pandas as pd

_POLICY = "policy"
_MOST_DECIMALS = 12
_ROUNDING = 1e-9  # an error below this share of the mean is that of the arithmetic
_GAP = r"@{\hspace{0.7em}}"


def _place(job: JobResult, key: str) -> Any:
    return job.policy if key == _POLICY else job.values[key]


class PaperTable:
    """Any other key in which the jobs differ gets a column of its own, beside the rows' names."""

    def __init__(
        self,
        results: Comparison,
        jobs: Sequence[JobResult],
        metrics: str | Sequence[str] | None,
        rows: str,
        columns: str | None,
        names: Names,
    ) -> None:
        is_one = isinstance(metrics, str | None)
        listed = [metrics] if is_one else checks.listing("metrics", metrics, "names")
        if not listed or rows == columns:
            raise ValueError("A table needs a metric, and different keys for rows and columns.")
        self.metrics = [results._metric(name) for name in listed]
        self.names = names
        for key in (rows, columns):
            if key not in (None, _POLICY, *jobs[0].values):
                jobs = along(results, jobs, str(key), [_POLICY])
        keys = [key for key in (_POLICY, *jobs[0].values) if key != rows]
        differing = [key for key in keys if len({_place(job, key) for job in jobs}) > 1]
        self.column_key = columns or next(iter(differing), None)
        self.row_keys = [rows, *(key for key in differing if key != self.column_key)]
        self.jobs = {(self._row_of(job), self._column_of(job)): job for job in jobs}
        self.rows, self.columns = ([*dict.fromkeys(own)] for own in zip(*self.jobs, strict=True))

    def _row_of(self, job: JobResult) -> tuple[Any, ...]:
        return tuple(_place(job, key) for key in self.row_keys)

    def _column_of(self, job: JobResult) -> Any:
        return None if self.column_key is None else _place(job, self.column_key)

    def _cells(self, row: tuple[Any, ...]) -> list[tuple[Metric, JobResult | None]]:
        pairs = itertools.product(self.metrics, self.columns)
        return [(metric, self.jobs.get((row, column))) for metric, column in pairs]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        def named(thing: object) -> Any:
            return self.names.labels.get(thing, thing) if isinstance(thing, str) else thing

        def index(places: Any, keys: list[str]) -> Any:
            made = pd.MultiIndex.from_tuples([tuple(map(named, own)) for own in places])
            made = made.set_names([*map(named, keys)])
            return made if len(keys) > 1 else made.get_level_values(0)

        levels = {"metric": [metric.name for metric in self.metrics]}
        if self.column_key is not None:
            levels = (levels if len(self.metrics) > 1 else {}) | {self.column_key: self.columns}
        means = [
            [
                float(metric.sample(job.result if job else None).mean)
                for metric, job in self._cells(row)
            ]
            for row in self.rows
        ]
        columns = index(itertools.product(*levels.values()), [*levels])
        return pd.DataFrame(means, index(self.rows, self.row_keys), columns)

    def latex(self, band: str) -> str:
        bold = {metric.name: self._unbeaten_by_the_best(metric) for metric in self.metrics}
        head = self._head()
        body = []
        for row in self.rows:
            cells = [_set(named_value(place, self.names)) for place in row]
            for metric, job in self._cells(row):
                cells.append(_cell(metric, job, band, job in bold[metric.name]))
            body.append(_line(cells))
        sides = ["l"] * len(self.row_keys) + ["r"] * (len(self.metrics) * len(self.columns))
        texts = [*self.names.labels.values(), *map(str, [*self.rows, *self.columns])]
        lines = [
            packages_line("".join(texts)),
            rf"\begin{{tabular}}{{@{{}}{_GAP.join(sides)}@{{}}}}",
        ]
        lines[1:1] = [f"% {' '.join(remark.splitlines())}" for remark in self._remarks(band)]
        lines += [r"\toprule", *head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def _remarks(self, band: str) -> Iterator[str]:
        """What the cells' marks mean, and why some are empty."""
        kinds = {metric.in_words: BAND_WORDS[metric.kind_of_band(band)] for metric in self.metrics}
        beside = ", ".join(f"its {kind} for {name}" for name, kind in kinds.items())
        if len(set(kinds.values())) == 1:
            beside = f"its {BAND_WORDS[self.metrics[0].kind_of_band(band)]}"
        yield f"Each mean has {beside}. Bold: the best, and all that it does not beat."
        for job in self.jobs.values():
            if job.doubt:
                yield f"Dagger: tuning was in doubt about {job.name}: {job.doubt}."
            for metric in self.metrics if job.result else ():
                if reason := metric.why_unranked(job.played):
                    yield f"{job.name} is not ranked by {metric.in_words}. {reason}"

    def _head(self) -> list[str]:
        names = self.names
        width = len(self.columns)
        corner = [
            _set(names(key, "") if key in (_POLICY, "case") else names.of_key(key))
            for key in self.row_keys
        ]
        titles = [names.of_metric(metric) for metric in self.metrics]
        if self.column_key is None:
            return [_line([*corner, *map(_set, titles)])]
        if self.column_key not in (_POLICY, "case"):
            titles = [f"{title} by {names.of_key(self.column_key)}" for title in titles]
        spans = [rf"\multicolumn{{{width}}}{{c}}{{{_set(title)}}}" for title in titles]
        starts = range(len(corner) + 1, len(corner) + 1 + width * len(titles), width)
        rules = "".join(rf"\cmidrule(l){{{start}-{start + width - 1}}}" for start in starts)
        places = [_set(named_value(column, names)) for column in self.columns] * len(titles)
        return [_line([""] * len(corner) + spans), rules, _line(corner + places)]

    def _unbeaten_by_the_best(self, metric: Metric) -> list[JobResult]:
        """At each point, among the table's policies that are ranked there."""
        found: list[JobResult] = []
        for point in {job.point for job in self.jobs.values()}:
            there = [job for job in self.jobs.values() if job.point == point]
            standings = Standings(there, metric)
            if len(standings.jobs) > 1 and metric.better:
                found += [standings.jobs[own] for own in (0, *standings.place(0).undecided)]
        return found


def _set(text: str) -> str:
    return with_formulas(text, latex_text)


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _decimals(mean: float, error: float) -> int:
    """Enough for three digits of the mean, and for one of its error."""
    digits = [(size, n) for size, n in ((abs(mean), 3), (error, 1)) if 0 < size < math.inf]
    places = [n - 1 - math.floor(math.log10(float(f"{size:.{n}g}"))) for size, n in digits]
    return min(_MOST_DECIMALS, max([0, *places]))


def _figure(value: float, decimals: int) -> str:
    text = f"{value:z,.{decimals}f}"
    return "$-$" + text[1:] if text.startswith("-") else text


def _cell(metric: Metric, job: JobResult | None, band: str, is_bold: bool) -> str:
    sample = metric.sample(job.result if job else None)
    if job is None or math.isnan(sample.mean):
        return "n/a"
    error = float(standard_error(sample)) if sample.size > 1 else 0.0
    if error <= _ROUNDING * abs(sample.mean):
        error = 0.0
    decimals = _decimals(float(sample.mean), error)
    mean = _figure(sample.mean, decimals)
    if is_bold:
        mean = rf"\textbf{{{mean}}}"
    if job.doubt:
        mean += r"$^\dagger$"
    if error == 0:
        return mean
    if metric.kind_of_band(band) == STANDARD_ERROR:
        return rf"{mean}{{\scriptsize$\,\pm$\,{_figure(error, decimals)}}}"
    low, high = (_figure(end, decimals) for end in metric.safe_interval(job.result)[1:])
    to = " to " if low.startswith("$-$") else "--"  # a dash is narrower, but reads as a minus there
    below = rf"{{\scriptsize {low}{to}{high}}}"
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{mean}\\[-0.7ex]{below}\end{{tabular}}"
