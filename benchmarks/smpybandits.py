"""MCTopM here and in SMPyBandits 0.9.7, on nine arms and six agents.

Run: python benchmarks/smpybandits.py PYTHON

PYTHON is that of an environment with `pip install SMPyBandits "scipy<1.12" "numpy<2"`.
"""

import subprocess
import sys

from timing import best_rates, decisions, show

from baselines import MCTopM

MEANS = [arm / 10 for arm in range(1, 10)]
N_AGENTS = 6
SLOTS = 2_000
# Its own simulator does more than this loop, which keeps no statistics.
THEIRS = f"""
import importlib.util, sys, time
import numpy as np
sys.path.append(importlib.util.find_spec("SMPyBandits").submodule_search_locations[0])
from SMPyBandits import Policies, PoliciesMultiPlayers
rng, best = np.random.default_rng(0), 0
for turn in range(3):
    agents = PoliciesMultiPlayers.MCTopM({N_AGENTS}, 9, getattr(Policies, sys.argv[1])).children
    for agent in agents:
        agent.startGame()
    started = time.process_time()
    for slot in range({SLOTS}):
        arms = [agent.choice() for agent in agents]
        for agent, arm in zip(agents, arms):
            draw = float(rng.random() < {MEANS}[arm])
            (agent.handleCollision if arms.count(arm) > 1 else agent.getReward)(arm, draw)
    best = max(best, {N_AGENTS * SLOTS} / (time.process_time() - started))
print(best)
"""

if __name__ == "__main__":
    settings = {"means": MEANS, "arms_per_agent": 9, "n_agents": N_AGENTS, "horizon": 10_000}
    for index, kl in (("UCB", False), ("klUCB", True)):
        output = subprocess.check_output([sys.argv[1], "-c", THEIRS, index], text=True)
        theirs = float(output.splitlines()[-1])
        (ours,) = best_rates(decisions(MCTopM(kl), 5, payoff="collisions", **settings), rounds=4)
        what = f"`mc-top-m` with kl={kl}, against SMPyBandits"
        show(what, f"{ours / theirs:.0f}× ({ours:,.0f} against {theirs:,.0f} a second)")
