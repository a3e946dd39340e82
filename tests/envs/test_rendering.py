import os
import pickle
import re
import subprocess
import sys
import warnings

import gymnasium
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from pettingzoo.test import render_test

import fccma2b_env

# Means of 0 and 1 make every reward certain, so each figure below is worked out by hand.
SMALL = {
    "means": [1.0, 0.0, 0.0],
    "local_arms": [[0], [1, 2]],
    "periods": [1, 2],
    "delay": 2,
    "horizon": 6,
    "arm_labels": ["gold", "tin", "lead"],
    "agent_labels": ["fast", "slow"],
}
YELLOW, PURPLE, GREY, RED = (253, 231, 37), (68, 1, 84), (228, 228, 228), (232, 32, 42)


@pytest.fixture(autouse=True)
def no_screen():
    plt.switch_backend("agg")


def played(mode, slots, arms=(0, 1), **settings):
    env = fccma2b_env.parallel_env(render_mode=mode, **(settings or SMALL))
    env.reset(seed=0)
    for _ in range(slots):
        env.step({name: arms[j % len(arms)] for j, name in enumerate(env.agents)})
    return env


def lines_of(env):
    return [" ".join(line.split()) for line in env.render().splitlines()]


def where(frame, colour):
    """The pixels of one colour, above the key at the picture's foot."""
    return (np.abs(frame[:-50].astype(int) - colour) <= 1).all(axis=2)


@pytest.fixture
def written(monkeypatch):
    """Every string that is drawn, and whether it was read as a formula."""
    drawn, draw_text = {}, RendererAgg.draw_text

    def record(self, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        drawn[text] = ismath
        draw_text(self, gc, x, y, text, prop, angle, ismath=ismath, mtext=mtext)

    monkeypatch.setattr(RendererAgg, "draw_text", record)
    return drawn


@pytest.mark.filterwarnings("ignore:render_mode")
def test_pettingzoo_render_test():
    render_test(lambda **options: fccma2b_env.env(**SMALL, **options))


def test_text_shows_the_episode():
    # After slot 3, gold has 3 observations, of which the first has landed, and tin 1, in flight.
    lines = lines_of(played("ansi", 3))
    assert lines[:3] == [
        "Slot 4 of 6, 2 of 2 deciding. Regret 1.00",
        "Messages sent: 4. Observations in flight: 3, not yet sent: 0",
        "Best arm: gold (mean 1)",
    ]
    assert {
        "> fast 0.00 3 gold",
        "> slow 1.00 2 tin",
        "arm gold tin lead",
        "true mean 1.00 0.00 0.00",
        "> fast *1.00 (3) . .",
        "> slow 1.00 (1) *0.00 (1) *.",
    } <= set(lines)


@pytest.mark.parametrize(("slots", "marked"), [(0, {"fast"}), (1, {"fast", "slow"}), (6, set())])
def test_text_marks_who_decides_next(slots, marked):
    text = played("ansi", slots).render()
    assert set(re.findall(r"^> (fast|slow)", text, re.MULTILINE)) == marked
    assert text.startswith("Ended after slot 6") == (slots == 6)


def test_text_counts_what_waits_for_a_batch():
    env = played("ansi", 3, **SMALL, sharing="periodic", sharing_period=5)
    assert "Messages sent: 0. Observations in flight: 0, not yet sent: 4" in lines_of(env)


def test_text_at_100_arms_fits_a_terminal_and_matches_the_observations():
    env = fccma2b_env.parallel_env(render_mode="ansi", observation_mode="dict", delay=30)
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(60):
        observations, *_ = env.step({name: rng.integers(100) for name in env.agents})
    text = env.render()
    assert max(map(len, text.splitlines())) <= 80
    for name, seen in observations.items():
        blocks = re.findall(rf"^> {name} +((?:[\d.]{{10}} ?){{5}})\n(.*)", text, re.MULTILINE)
        learnt = "".join(digits for digits, _ in blocks).replace(" ", "")
        tenths = [str(min(int(mean * 10), 9)) for mean in seen["means"]]
        assert list(learnt) == np.where(seen["counts"], tenths, ".").tolist()
        indent = len("  arm index  ")
        local = [
            50 * block + (mark.start() - indent) - (mark.start() - indent) // 11
            for block, (_, marks) in enumerate(blocks)
            for mark in re.finditer(r"\*", marks)
        ]
        assert local == np.flatnonzero(seen["local"]).tolist()


def test_small_means_stay_apart():
    settings = {"means": [0.004, 0.0012], "n_agents": 1}
    assert "true mean 0.00400 0.00120" in lines_of(played("ansi", 0, **settings))
    assert not where(played("rgb_array", 0, **settings).render(), PURPLE).any()


def test_picture_colours_what_each_agent_has_learnt():
    start, frame = played("rgb_array", 0).render(), played("rgb_array", 3).render()
    rows, columns = where(start, GREY).sum(axis=1) > 100, where(start, GREY).sum(axis=0) > 100
    grid = frame[np.ix_(rows.nonzero()[0], columns.nonzero()[0])]
    cells = [np.array_split(row, 3, axis=1) for row in np.array_split(grid, 2)]
    colours = [[tuple(np.median(cell, axis=(0, 1))) for cell in row] for row in cells]
    assert colours == [[YELLOW, GREY, GREY], [YELLOW, PURPLE, GREY]]

    def holding(colour, part):
        return [[(cell[part] == colour).all(axis=2).any() for cell in row] for row in cells]

    local_mark, top_edge = np.s_[4:14, 4:14], np.s_[:5, 20:-20]
    assert holding((255, 255, 255), local_mark) == [[True, False, False], [False, True, True]]
    assert holding(RED, top_edge) == [[True, False, False], [False, True, False]]


@pytest.mark.parametrize(("slots", "n_marks"), [(0, 1), (1, 2), (6, 0)])
def test_picture_marks_who_decides_next(slots, n_marks):
    frame = played("rgb_array", slots).render()
    margin = where(frame, YELLOW).any(axis=0).argmax() - 2
    marked_rows = where(frame, RED)[:, :margin].any(axis=1)
    assert (np.diff(marked_rows.astype(int)) == 1).sum() == n_marks


def test_both_modes_show_who_sent_to_whom(written):
    def after_sending(mode, marks):
        env = fccma2b_env.parallel_env(
            n_arms=1, n_agents=3, horizon=50, action_mode="address", render_mode=mode
        )
        env.reset(seed=0)
        for _ in range(17):
            env.step({"agent_0": [0, *marks], "agent_1": [0] * 4, "agent_2": [0] * 4})
        return env

    lines = lines_of(after_sending("ansi", [0, 0, 1]))
    first = lines.index("messages to agent 0 1 2") + 1
    assert lines[first : first + 3] == ["> agent_0 . . 17", "> agent_1 . . .", "> agent_2 . . ."]

    def dark_spot(marks):
        block = after_sending("rgb_array", marks).render()[:-50, -102:].astype(int)
        return np.argwhere(block[..., 2] - block[..., 0] > 100).mean(axis=0)

    to_one, to_two = dark_spot([0, 1, 0]), dark_spot([0, 0, 1])
    assert to_two - to_one == pytest.approx([0, 92 / 3], abs=1) and "17" in written


def test_picture_writes_the_totals(written):
    played("rgb_array", 3).render()
    assert "Slot 4 of 6, 2 of 2 deciding. Regret 1.00" in written
    assert "Messages sent: 4. Observations in flight: 3, not yet sent: 0" in written
    assert {"gold", "tin", "lead", "fast", "slow", "(3)", "1.0"} <= written.keys()


@pytest.mark.filterwarnings("error")
def test_labels_stay_text(written):
    arms, agents = ["$x_1$", "<b>", r"$\nonsense{$", "日本"], ["$y$", "two\nlines\x1b"]
    text = played("ansi", 2, arm_labels=arms, agent_labels=agents).render()
    assert all(label in text for label in [*arms, "$y$", "two lines"])
    assert "\x1b" not in text
    played("rgb_array", 2, arm_labels=arms, agent_labels=agents).render()
    assert {*arms, "$y$"} <= written.keys()
    assert not any(written.values())


def test_long_labels_stay_distinct(written):
    labels = [f"{'a' * 200}{arm}{'z' * 200}" for arm in range(3)]
    played("rgb_array", 0, arm_labels=labels, n_agents=1).render()
    assert len([text for text in written if re.fullmatch(r"\d: a+…z+", text)]) == 3


def test_text_lists_the_labels_of_many_arms():
    env = played("ansi", 0, arm_labels=[f"<{arm}>" for arm in range(100)])
    assert re.findall(r"(\d+): <\1>", env.render()) == list(map(str, range(100)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("n_agents", "n_arms", "note"),
    [
        (1, 1, None),
        (10, 100, None),
        (466, 3, "Showing the first 30 of 466 agents"),
        (2, 1_000, "Showing the best 120 of 1,000 arms"),
    ],
)
def test_any_size_renders(n_agents, n_arms, note, written):
    settings = {"n_agents": n_agents, "n_arms": n_arms, "delay": 1}
    frame = played("rgb_array", 2, arms=(0,), **settings).render()
    assert (frame.shape, frame.dtype) == ((544, 960, 3), np.uint8)
    assert next((text for text in written if text.startswith("Showing")), None) == note
    assert f"> agent_{n_agents - 1} " in played("ansi", 2, arms=(0,), **settings).render()


def test_a_frame_depends_on_the_episode_alone():
    settings = {"n_arms": 4, "n_agents": 2, "delay": 1}
    env = played("rgb_array", 0, **settings)
    first = env.render()
    kept = first.copy()
    env.step({"agent_0": 0, "agent_1": 1})
    assert np.array_equal(env.render(), played("rgb_array", 1, **settings).render())
    env.reset(seed=1)
    assert not np.array_equal(env.render(), kept)
    env.reset(seed=0)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "k", "font.size": 30}):
        assert np.array_equal(env.render(), kept)
    assert np.array_equal(first, kept)
    assert not plt.get_fignums()


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_rendering_never_changes_the_episode(mode):
    settings = {"n_arms": 4, "n_agents": 3, "delay": 3, "jitter": 1, "loss": 0.2, "horizon": 8}
    watched, unwatched = played(mode, 0, **settings), played(None, 0, **settings)
    for arms in np.random.default_rng(0).integers(4, size=(8, 3)):
        watched.render()
        actions = dict(zip(watched.agents, arms, strict=True))
        np.testing.assert_equal(watched.step(actions), unwatched.step(actions))
    np.testing.assert_equal(pickle.loads(pickle.dumps(watched)).render(), watched.render())


def test_every_form_shows_the_same():
    options = SMALL | {"render_mode": "ansi"}
    single = gymnasium.make("fccma2b/FCCMA2B-v0", **options)
    aec, vector = fccma2b_env.env(**options), fccma2b_env.vector_env(2, **options)
    for env in (single, aec, vector):
        env.reset(seed=0)
    single.step(0)
    aec.step(0)
    vector.step(np.zeros(4, dtype=int))
    assert {single.render(), aec.render(), *vector.render()} == {played("ansi", 1).render()}


def test_human_without_a_screen_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env = played("human", 6)
        assert env.render() is None
    assert ["cannot open a window" in str(warning.message) for warning in caught] == [True]
    assert not plt.get_fignums()


def test_human_shows_the_picture_in_one_window(monkeypatch):
    monkeypatch.setattr(FigureCanvasAgg, "required_interactive_framework", "stand-in")
    monkeypatch.setattr("matplotlib.figure.Figure.show", lambda figure: None)
    env = played("human", 2)
    (number,) = plt.get_fignums()
    shown = np.asarray(plt.figure(number).canvas.buffer_rgba())[:, :, :3]
    assert np.array_equal(shown, played("rgb_array", 2).render())
    env.close()
    assert not plt.get_fignums()


def test_text_does_not_load_matplotlib_and_a_forced_backend_does_not_raise():
    script = """
import sys, fccma2b_env
for mode in ("ansi", "human"):
    assert "matplotlib" not in sys.modules
    env = fccma2b_env.parallel_env(n_arms=2, n_agents=1, render_mode=mode)
    env.reset(seed=0)
    env.render()
    env.close()
"""
    hidden = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "MPLBACKEND": "TkAgg"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | hidden, check=True)
