"""Draw the manual's pictures, into docs/images.

Run: python docs/tools/pictures.py [NAME ...]
"""

import contextlib
import re
import sys
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pandas as pd
from generated import OURS
from matplotlib.axes import Axes
from PIL import Image
from tables import ROOT, is_rival, results_of

import fccma2b_env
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
        "Ours": (rows[rows.policy.isin(OURS)], "#0072B2"),
        "The rivals' best points": (best, "#D55E00"),
        "The paper's AAE-LCB": (rows[rows.policy.isin(PAPERS)], "0.2"),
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


def _curves(study: str, cases: tuple[str, str], scale: str) -> None:
    with _two_plots(study) as plots:
        for plot, case in zip(plots, cases, strict=True):
            plot.set(title=case, yscale=scale)
            results_of(study).plot(ax=plot, case=case)


def models() -> None:
    _curves("federated", ("personal 0.5", "0.5, a slow client"), "log")
    _curves("linear", ("15-agents", "delay"), "log")
    _curves("adversarial", ("alone", "complete"), "linear")
    with _two_plots("collisions") as plots:
        results = results_of("collisions")
        sensing = {"payoff.feedback": "sensing"}
        for plot, case in zip(plots, ("6-agents", "uneven-rates"), strict=True):
            results.plot(ax=plot, case=case, policies=results.policies[:5], **sensing)
            plot.set(title=case, ylim=(0, 11_000))  # room for the legend
    with _two_plots("identification") as plots:
        for plot, metric in zip(plots, ("last_answer_slot", "regret"), strict=True):
            results_of("identification").plot("case", metric, plot)
        plots[0].get_legend().remove()


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (render, pages, communication, models)}
    for name in sys.argv[1:] or makers:
        makers[name]()
