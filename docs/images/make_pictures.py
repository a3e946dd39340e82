"""Draw the manual's pictures, beside this file: python docs/images/make_pictures.py [NAME ...]

`communication` reuses the runs in results/communication.
"""

import contextlib
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import fccma2b_env

HERE = Path(__file__).resolve().parent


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
    Image.fromarray(env.render()).save(HERE / "render.png")


def pages() -> None:
    """Those that a page's own code saves."""
    for page in [*HERE.parent.glob("tutorial-*.md"), HERE.parent / "results.md"]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        with contextlib.chdir(HERE):
            exec("\n".join(blocks), {})


def communication() -> None:
    results = fccma2b_env.run_study("communication", "results/communication")
    anywhere = ["local-news", "local-first", "local-first-doubling", "thompson", "aae-lcb"]
    anywhere += ["aae-lcb-tuned"]
    others = ["ucb-odc-doubling", "ucb-tcom-tuned", "dpe2", "gosine-tuned", "dducb-tuned"]
    panels = {
        "all-local": ("Every agent holds all 20 arms", anywhere + others),
        "partial-access": ("Each holds 6 of them", anywhere),
    }
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    figure, plots = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for plot, (case, (title, policies)) in zip(plots, panels.items(), strict=True):
        plot.set_title(title)
        plot.set(yscale="log", xmargin=0.2, ymargin=0.25)
        results.plot("messages", "regret", plot, policies=policies, case=case)
    figure.savefig(HERE / "communication.png", dpi=110)


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (render, pages, communication)}
    for name in sys.argv[1:] or makers:
        makers[name]()
