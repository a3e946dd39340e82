"""The grids behind the leaderboard's tuned values, on other seeds than the leaderboard's.

Run: python benchmarks/tuning.py [POLICY ...]    It resumes from results/tuning.
"""

import dataclasses
import sys

import numpy as np

from fccma2b_env import Study, run_study

SEED, RUNS = 1000, 100
ALPHAS = ("alpha", [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5])
GRIDS = {
    "aae-lcb": ALPHAS,
    "aae-aae": ALPHAS,
    "co-ucb": ALPHAS,
    "local-first": ("exploration", [0.5, 0.6, 0.7]),
}

for policy in sys.argv[1:] or GRIDS:
    parameter, values = GRIDS[policy]
    changes = {"policies": [policy], "sweep": {parameter: values}, "seed": SEED, "runs": RUNS}
    study = dataclasses.replace(Study.load("leaderboard"), **changes)
    summary = run_study(study, f"results/tuning/{policy}").summary()
    scores = np.exp(np.log(summary.regret_mean).groupby(summary[parameter]).mean())
    listed = ", ".join(f"{value:g}: {score:,.0f}" for value, score in scores.items())
    print(f"{policy}: best {parameter} = {scores.idxmin():g}. Geometric means: {listed}")
