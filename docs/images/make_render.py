"""Draw render.png, beside this file: python docs/images/make_render.py"""

from pathlib import Path

from PIL import Image

import fccma2b_env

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
image = Image.fromarray(env.render()).quantize(256, Image.Quantize.MAXCOVERAGE)  # a smaller file
image.save(Path(__file__).with_name("render.png"), optimize=True)
