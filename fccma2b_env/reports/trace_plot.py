"""The picture of a trace: pulls, messages, the best arm's estimates and regret, slot by slot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fccma2b_env.engine.comms.log import EVERYONE
from fccma2b_env.engine.episode import Stats
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports import drawing
from fccma2b_env.reports.look import colours, house_style

_MOST_COLUMNS = 400
_MOST_NAMED_ARMS = 6
_MOST_LINES = 12
_OTHER_ARMS = "#c8c8c8"
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}


class _Grid:
    """A row for each followed agent, and a column for each stretch of slots."""

    def __init__(self, problem: Problem, agents: Any, slots: tuple[int, int]) -> None:
        self.agents = agents
        labels = problem.agent_labels
        self.names = [
            f"{labels[agent]} (server)" if agent in problem.servers else labels[agent]
            for agent in agents
        ]
        self.first = slots[0]
        n_slots = slots[1] - slots[0] + 1
        self.stretch = -(-n_slots // _MOST_COLUMNS)
        self.shape = len(agents), -(-n_slots // self.stretch)

    def totals(
        self, agents: np.ndarray, slots: np.ndarray, weights: np.ndarray | None = None
    ) -> Any:
        cells = (
            self.agents.searchsorted(agents) * self.shape[1] + (slots - self.first) // self.stretch
        )
        return np.bincount(cells, weights, self.shape[0] * self.shape[1]).reshape(self.shape)

    @property
    def edges(self) -> Any:
        return self.first - 0.5 + self.stretch * np.arange(self.shape[1] + 1)

    def show(self, plot: Axes, values: Any, **look: Any) -> Any:
        n_rows = self.shape[0]
        extent = (self.edges[0], self.edges[-1], n_rows - 0.5, -0.5)
        image = plot.imshow(values, aspect="auto", extent=extent, interpolation="nearest", **look)
        rows = range(0, n_rows, -(-n_rows // 12))
        plot.set_yticks(rows, [drawing.as_text(self.names[row], 24) for row in rows], size="small")
        plot.grid(visible=False)
        return image


def draw_trace(
    figure: Figure | None,
    title: str,
    problem: Problem,
    truth: Any,
    agents: Any,
    slots: tuple[int, int],
    stats: Stats,
    decisions: Any,
    sendings: Any,
) -> Figure:
    """`truth` has the means [segment, arm], or is None if a payoff may change them at any time."""
    with house_style():
        if figure is None:
            import matplotlib.pyplot as plt

            figure = plt.figure(figsize=(9, 8), layout="constrained")
        plots = figure.subplots(4, sharex=True, height_ratios=(3, 2.4, 2.4, 1.6))
        grid = _Grid(problem, agents, slots)
        _draw_pulls(plots[0], grid, problem, truth, decisions)
        _draw_answers(plots[0], grid, problem, stats)
        _draw_sendings(plots[1], grid, sendings, problem.n_agents)
        _draw_estimates(plots[2], grid, problem, truth, decisions)
        regret = grid.totals(decisions["agent"], decisions["slot"], decisions["regret"]).sum(axis=0)
        plots[3].plot(grid.edges, np.append(0, regret.cumsum()))
        plots[3].set(ylabel="Regret", xlabel="Slot", xlim=(slots[0] - 0.5, slots[1] + 0.5))
        for axis in "xy":
            drawing.scale(plots[3], axis, [], chosen="linear")
        figure.suptitle(drawing.as_text(title, 90))
    return figure


def _draw_pulls(
    plot: Axes, grid: _Grid, problem: Problem, truth: np.ndarray, decisions: np.ndarray
) -> None:
    """The best arms, and then those that cost the most, have colours of their own."""
    palette = [each for each in colours() if each != "#777777"]
    cost = np.bincount(decisions["arm"], decisions["regret"], problem.n_arms)
    best = [] if truth is None else truth.argmax(axis=1).tolist()
    pulled_most = np.bincount(decisions["arm"], minlength=problem.n_arms).argmax()
    costly = np.argsort(-cost, kind="stable")[: np.count_nonzero(cost)].tolist()
    named = list(dict.fromkeys([*best[:3], pulled_most, *costly]))[
        : min(len(palette), _MOST_NAMED_ARMS)
    ]
    ranks = np.full(problem.n_arms, len(named))
    ranks[named] = range(len(named))
    ranks = ranks[decisions["arm"]]
    pulls = np.array(
        [
            grid.totals(decisions["agent"], decisions["slot"], ranks == rank)
            for rank in range(len(named) + 1)
        ]
    )
    shades = [*palette[: len(named)], _OTHER_ARMS]
    most = np.ma.masked_where(pulls.sum(axis=0) == 0, pulls.argmax(axis=0))
    grid.show(plot, most, cmap=ListedColormap(shades), vmin=-0.5, vmax=len(named) + 0.5)

    def name(arm: Any) -> str:
        if truth is None:
            return drawing.as_text(problem.arm_labels[arm], 28)
        means = truth[:, arm]
        mean = (
            f"{means[0]:.3g}" if np.ptp(means) == 0 else f"{means.min():.3g} to {means.max():.3g}"
        )
        role = "" if arm not in best else ", best" if len(set(best)) == 1 else ", best at times"
        if role and problem.has_own_means:
            role += " on average"
        return drawing.as_text(f"{problem.arm_labels[arm]} ({mean}{role})", 32)

    labels = [*map(name, named)]
    if pulls[-1].any():
        labels.append("other arms")
    handles = [
        Patch(color=shade, label=label) for shade, label in zip(shades, labels, strict=False)
    ]
    title = "Arm" if truth is None else f"Arm ({_mean_in_words(problem)})"
    plot.legend(handles=handles, title=title, alignment="left", **_BESIDE)
    plot.set_title(
        f"The arm pulled most in each {grid.stretch:,} slots"
        if grid.stretch > 1
        else "The arm pulled"
    )


def _mean_in_words(problem: Problem) -> str:
    return "average mean" if problem.has_own_means else "mean"


def _draw_answers(plot: Axes, grid: _Grid, problem: Problem, stats: Stats) -> None:
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0.5}
    for row, agent in enumerate(grid.agents[:_MOST_LINES]):
        if (slot := stats.answer_slots[agent]) >= grid.first:
            text = drawing.as_text(f"answers {problem.arm_labels[stats.answers[agent]]}", 24)
            plot.vlines(slot, row - 0.5, row + 0.5, color="black", linewidth=2)
            side = "left" if slot < grid.edges.mean() else "right"
            plot.text(
                slot, row, text, size="x-small", color="black", ha=side, va="center", bbox=box
            )


def _draw_sendings(plot: Axes, grid: _Grid, sendings: np.ndarray, n_agents: int) -> None:
    own = sendings[np.isin(sendings["sender"], grid.agents)]
    sent = grid.totals(
        own["sender"], own["sent_slot"], np.where(own["receiver"] == EVERYONE, n_agents - 1, 1)
    )
    image = grid.show(
        plot, np.ma.masked_equal(sent, 0), cmap="viridis_r", norm=LogNorm(1, max(10, sent.max()))
    )
    plot.figure.colorbar(image, cax=plot.inset_axes((1.02, 0, 0.02, 1)), format="%g")
    plot.set_title(f"Messages sent: {sent.sum():,.0f}")


def _draw_estimates(
    plot: Axes, grid: _Grid, problem: Problem, truth: np.ndarray, decisions: np.ndarray
) -> None:
    known = decisions[decisions["count"] > 0]
    with np.errstate(invalid="ignore"):
        where = known["agent"], known["slot"]
        means = grid.totals(*where, known["mean"]) / grid.totals(*where)
    middles = (grid.edges[1:] + grid.edges[:-1]) / 2
    for row in range(min(len(means), _MOST_LINES)):
        seen = np.isfinite(means[row])
        if grid.agents[row] in problem.servers:
            continue
        look = drawing.style(row, marked=seen.sum() < 3)
        plot.plot(
            middles[seen], means[row, seen], label=drawing.as_text(grid.names[row], 24), **look
        )
    arm = "the arm that was best at first"
    if truth is not None:
        arm = "the best arm on average" if problem.has_own_means else "the best arm"
        label = f"true {_mean_in_words(problem)}"
        best = truth.max(axis=1)[problem.change_slots.searchsorted(middles, side="right")]
        plot.plot(middles, best, color=_OTHER_ARMS, linewidth=6, zorder=1, label=label)
    plot.legend(ncols=1 + (len(means) > 6), fontsize="x-small", columnspacing=0.8, **_BESIDE)
    most = int(known["count"].max(initial=0))
    last = f"from up to {counted(most, 'observation')}" if most else "never observed"
    plot.set(title=f"What each agent thinks of {arm} ({last})", ylabel="Mean")
