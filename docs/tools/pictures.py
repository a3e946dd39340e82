"""Draw the manual's pictures, into docs/images.

Run: python docs/tools/pictures.py [NAME ...]
"""

import contextlib
import re
import sys
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pandas as pd
from generated import FAMILIES, OURS, RECOMMENDED
from manual import STUDIES
from matplotlib.axes import Axes
from PIL import Image
from tables import ROOT, against_rivals, is_rival, results_of, standings_of

import fccma2b_env
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, WORSE
from fccma2b_env.reports.charts import unbeaten
from fccma2b_env.reports.labels import Named, name_points
from fccma2b_env.reports.look import house_style

IMAGES = ROOT / "docs" / "images"
PAPERS = ("aae-lcb", "aae-lcb-tuned")
MOST_REGRET = 5_000


def render() -> None:
    env = fccma2b_env.parallel_env(
        means=[0.35, 0.8, 0.5, 0.2, 0.65, 0.45, 0.1, 0.55],
        local_arms=[[0, 2, 3], [3, 4, 5], [1, 6], [6, 7]],
        periods=[1, 2, 3, 5],
        delay=20,
        horizon=1_000,
        observation_mode="dict",
        render_mode="rgb_array",
    )
    observations, infos = env.reset(seed=0)
    agents = fccma2b_env.make_agents("aae-lcb", env)
    for _slot in range(27):  # early on, the agents still know different things
        actions = {a: agents[a].act(observations[a]) for a in env.agents if infos[a]["active"]}
        observations, _, _, _, infos = env.step(actions)
    Image.fromarray(env.render()).save(IMAGES / "render.png")


def pages() -> None:
    """Those that a page's own code saves."""
    for page in [*IMAGES.parent.glob("tutorial-*.md"), IMAGES.parent / "results.md"]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        with contextlib.chdir(IMAGES):
            exec("\n".join(blocks), {})


def generated() -> None:
    """A dot for each problem, in a row for each kind of means."""
    looks = {
        BETTER: ("It beats every rival", "#0072B2", "o"),
        UNDECIDED: ("300 runs cannot tell", "0.55", "."),
        WORSE: ("A rival beats it", "#D55E00", "X"),
    }
    dots = pd.DataFrame(
        [
            (FAMILIES.index(problem.notes[0]), *against_rivals(RECOMMENDED, standings))
            for case, problem in STUDIES["generated"].cases.items()
            for standings in [standings_of("generated")[case]]
        ],
        columns=["row", "ratio", "verdict"],
    ).sort_values("ratio")
    dots["row"] += (dots.groupby("row").cumcount() % 3 - 1) / 6  # so that near dots stay apart
    with house_style():
        figure, plot = plt.subplots(figsize=(8, 3.2), layout="constrained")
        plot.axvline(1, color="0.2", linewidth=1)
        for verdict, (label, colour, marker) in looks.items():
            own = dots[dots.verdict == verdict]
            plot.plot(own.ratio, own.row, marker, color=colour, label=f"{label} ({len(own)})")
        plot.set_yticks(range(len(FAMILIES)), [f"{family} means" for family in FAMILIES])
        plot.set(
            xlabel=f"Mean regret of {RECOMMENDED}, over that of the problem's best tuned rival"
        )
        plot.set(xlim=(0, None), ylim=(len(FAMILIES) - 0.5, -0.5))
        figure.legend(loc="outside upper center", ncols=3)
        figure.savefig(IMAGES / "generated.png", dpi=110)


def communication() -> None:
    summary = results_of("communication").summary()
    summary = summary[summary.regret_mean < MOST_REGRET]
    titles = {
        "all-local": "Every agent holds all 20 arms",
        "partial-access": "Each holds 6 of them",
    }
    with house_style():
        figure, plots = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained", sharey=True)
        named = [
            _trade_off(plot, summary[summary.case == case], title)
            for plot, (case, title) in zip(plots, titles.items(), strict=True)
        ]
        plots[0].set(ylabel="Mean regret (log scale)")
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.draw_without_rendering()
        for plot, points in zip(plots, named, strict=True):
            name_points(plot, points)
        figure.savefig(IMAGES / "communication.png", dpi=110)


def _trade_off(plot: Axes, rows: pd.DataFrame, title: str) -> list[Named]:
    """Of the rivals, it names those that no other rival beats on both counts."""
    rivals = rows[rows.policy.map(is_rival)]
    best = rivals[unbeaten(rivals[["messages_mean", "regret_mean"]])]
    groups = {
        "Ours": (rows[rows.policy.isin([*OURS, f"{RECOMMENDED}-reticent"])], "#0072B2"),
        "The rivals' best points": (best, "#D55E00"),
        "AAE-LCB, at α = 3 and tuned": (rows[rows.policy.isin(PAPERS)], "0.2"),
    }
    named = []
    for label, (own, colour) in groups.items():
        x = own.messages_mean
        y = own.regret_mean
        plot.plot(x, y, "o", color=colour, label=label, markersize=6, zorder=3)
        plot.vlines(x, own.regret_safe_low, own.regret_safe_high, color=colour, linewidth=1)
        named += [Named(*point, colour) for point in zip(x, y, own.policy, strict=True)]
    plot.plot(rivals.messages_mean, rivals.regret_mean, ".", color="0.75", label="Other rivals")
    plot.set(title=title, xlabel="Messages (log scale)", xscale="log", yscale="log")
    plot.set(xlim=(30, 2e7), ylim=(70, MOST_REGRET))
    plot.set(xticks=[100, 10_000, 1_000_000], yticks=[100, 300, 1_000, 3_000])
    plot.minorticks_off()
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    return named


@contextlib.contextmanager
def _two_plots(study: str) -> Iterator[list[Axes]]:
    with house_style():
        figure, plots = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
        yield plots
        figure.savefig(IMAGES / f"{study}.png", dpi=100)


def models() -> None:
    with _two_plots("collisions") as plots:
        results = results_of("collisions")
        sensing = {"payoff.feedback": "sensing"}
        for plot, case in zip(plots, ("6-agents", "uneven-rates"), strict=True):
            results.plot(
                ax=plot,
                case=case,
                policies=[
                    name for name in results.policies if not re.search("paper|selfish", name)
                ],
                **sensing,
            )
            plot.set(title=case, ylim=(0, 11_000))  # room for the legend


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (render, pages, generated, communication, models)}
    for name in sys.argv[1:] or makers:
        makers[name]()
