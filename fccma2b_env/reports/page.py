"""A whole report: every figure and table as files, and one page that holds them all."""

import base64
from collections.abc import Iterator
from pathlib import Path

import jinja2

from fccma2b_env.reports import formats, plots, rankings, sentences, tables
from fccma2b_env.reports.comparison import Comparison, point_name
from fccma2b_env.reports.findings import findings
from fccma2b_env.reports.latex import as_latex
from fccma2b_env.reports.look import Look, as_bytes, house_style

_MOST_ROWS_ON_PAGE = 1000
_MOST_POINTS_WITH_VERDICTS = 48
_MOST_NAMED = 8
PAGE = "index.html"


def report_files(results: Comparison, look: Look) -> Iterator[tuple[str, bytes | str]]:
    """Each file's name and content."""
    figures = []
    with house_style(look.width):
        for plot in plots.all_plots(results, look):
            image = as_bytes(plot.figure, "png")
            yield f"{plot.name}.png", image
            yield f"{plot.name}.pdf", as_bytes(plot.figure, "pdf")
            figures.append((plot.caption, base64.b64encode(image).decode()))

    shown = {}
    for name, rows in {
        "ranking": rankings.ranking_rows(results) if results.study["ranked"] else [],
        "ranks": rankings.rank_rows(results),
        "summary": tables.summary_rows(results),
        "differences": tables.difference_rows(results, results._metric(None)),
        "agents": tables.agent_rows(results),
        "tuning": tables.tuning_rows(results),
        "records": tables.record_rows(results),
    }.items():
        if rows:
            shown[name] = formats.readable(rows, look.names)
            yield f"{name}.csv", formats.as_csv(rows)
            yield f"{name}.md", formats.as_markdown(shown[name])
            yield f"{name}.tex", as_latex(shown[name])

    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text(encoding="utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        study=results.study,
        is_complete=results.is_complete,
        how_many_runs=sentences.how_many_runs(results.study["runs"], results.study["precision"]),
        default_metric=results._metric(None).in_words,
        verdicts=findings(results, _MOST_POINTS_WITH_VERDICTS, _MOST_NAMED),
        figures=figures,
        tables=shown,
        most_rows=_MOST_ROWS_ON_PAGE,
        as_html=formats.as_html,
        point_name=point_name,
    )
    yield PAGE, page
