"""A scene as plain text: exact tables for a few arms, and one character an arm for many."""

import numpy as np

from fccma2b_env.envs.rendering.scene import (
    Scale,
    Scene,
    agent_label,
    best_arm_line,
    short_label,
    truth_label,
)

_MOST_EXACT_ARMS = 12
_COMPACT_ARMS_PER_BLOCK = 50
_RECEIVERS_PER_BLOCK = 6
_LABEL_WIDTH = 30
_OWN = "    its true mean"

_Rows = list[list[str]]


def as_text(scene: Scene) -> str:
    problem = scene.instance.problem
    names = [
        mark + agent_label(problem, agent, _LABEL_WIDTH)
        for agent, mark in enumerate(np.select([scene.deciding, scene.absent], ["> ", "x "], "  "))
    ]
    if problem.n_arms <= _MOST_EXACT_ARMS:
        rows_of = _exact_rows
        size = 6 if max(map(len, problem.arm_labels)) <= 12 else 3
        meaning = "learnt mean (observations)"
        directory = []
    else:
        rows_of = _compact_rows
        size = _COMPACT_ARMS_PER_BLOCK
        scale = Scale(scene.instance)
        meaning = f"0-9 mean in steps of {(scale.top - scale.bottom) / 10:g}"
        meaning += f" from {scale.bottom:g}" if scale.bottom else ""
        directory = _directory(problem.arm_labels)
    key = "x absent   " if problem.present else ""
    key += f"> deciding   * local arm   {meaning}   . never observed"
    arms = range(problem.n_arms)
    blocks = [_aligned(rows_of(scene, names, arms[first : first + size])) for first in arms[::size]]
    lines = scene.headline, scene.traffic, best_arm_line(scene.instance), scene.variants
    header = "\n".join(filter(None, lines))
    agents = [_aligned(_agent_rows(scene, names)), *_sent_blocks(scene, names)]
    return "\n\n".join([header, *agents, *blocks, *directory, key]) + "\n"


def _sent_blocks(scene: Scene, names: list[str]) -> list[str]:
    """Who has sent how many messages to whom."""
    if not scene.sent.any():
        return []
    blocks = []
    for first in range(0, len(scene.sent), _RECEIVERS_PER_BLOCK):
        receivers = range(len(scene.sent))[first : first + _RECEIVERS_PER_BLOCK]
        rows = [["  messages to agent", *map(str, receivers)]]
        for name, sent in zip(names, scene.sent[:, receivers], strict=False):
            rows.append([name, *(f"{count:,}" if count else "." for count in sent)])
        blocks.append(_aligned(rows))
    return blocks


def _directory(labels: tuple[str, ...]) -> list[str]:
    """The labels that the compact rows have no room for, if the arms have any."""
    if all(label == str(arm) for arm, label in enumerate(labels)):
        return []
    entries = [f"  {arm}: {short_label(labels, arm, 120)}" for arm in range(len(labels))]
    per_line = max(1, 80 // (max(map(len, entries)) + 2))
    entries += [""] * (-len(entries) % per_line)
    return [_aligned([entries[at : at + per_line] for at in range(0, len(entries), per_line)])]


def _agent_rows(scene: Scene, names: list[str]) -> _Rows:
    def name(arm: int) -> str:
        return "-" if arm < 0 else short_label(scene.instance.problem.arm_labels, arm, _LABEL_WIDTH)

    rows = [["", "regret", "observations", "last pull"]]
    answers = scene.stats.answers.tolist()
    for agent, arm in enumerate(scene.last_arm.tolist()):
        regret = scene.stats.agent_regret[agent]
        known = scene.counts[agent].sum()
        rows.append([names[agent], f"{regret:,.2f}", f"{known:,}", name(arm)])
    if max(answers) >= 0:
        for row, cell in zip(rows, ["answer", *map(name, answers)], strict=True):
            row.append(cell)
    return rows


def _exact_rows(scene: Scene, names: list[str], arms: range) -> _Rows:
    instance = scene.instance
    number = Scale(scene.instance).number

    def cell(agent: int, arm: int) -> str:
        count = scene.counts[agent, arm]
        learnt = f"{number(scene.means[agent, arm])} ({count:,})" if count else "."
        return ("*" if instance.local[agent, arm] else " ") + learnt

    labels = (short_label(instance.problem.arm_labels, arm, _LABEL_WIDTH) for arm in arms)
    rows = [
        ["  arm", *(f" {label}" for label in labels)],
        [f"  {truth_label(instance)}", *(f" {number(instance.means[arm])}" for arm in arms)],
    ]
    for agent, name in enumerate(names):
        rows.append([name, *(cell(agent, arm) for arm in arms)])
        if (own := _own_means(scene, agent)) is not None:
            rows.append([_OWN, *(f" {number(own[arm])}" for arm in arms)])
    return rows


def _own_means(scene: Scene, agent: int) -> np.ndarray | None:
    own = scene.instance._own_means
    return None if own is None or agent in scene.instance.problem.servers else own[agent]


def _compact_rows(scene: Scene, names: list[str], arms: range) -> _Rows:
    scale = Scale(scene.instance)

    def digits(means: np.ndarray) -> np.ndarray:
        return np.clip(10 * scale.share(means), 0, 9).astype(np.int8).astype("U1")

    def row(name: str, letters: np.ndarray) -> list[str]:
        line = "".join(letters[arms.start : arms.stop])
        return [name, " ".join(line[first : first + 10] for first in range(0, len(line), 10))]

    rows = [
        ["  arm index", " ".join(f"{arm:<10}" for arm in arms[::10])],
        row(f"  {truth_label(scene.instance)}", digits(scene.instance.means)),
    ]
    for agent, name in enumerate(names):
        rows.append(row(name, np.where(scene.counts[agent], digits(scene.means[agent]), ".")))
        rows.append(row("", np.where(scene.instance.local[agent], "*", " ")))
        if (own := _own_means(scene, agent)) is not None:
            rows.append(row(_OWN, digits(own)))
    return rows


def _aligned(rows: _Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
