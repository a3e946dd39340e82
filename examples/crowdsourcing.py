"""Crowdsourcing: a platform can score only the workers who registered with it."""

import numpy as np
import pandas as pd

import fccma2b_env

# Invented answers, with a row for each image and a column for each worker.
rng = np.random.default_rng(0)
truth = rng.random(200) < 0.5
answers = pd.DataFrame({"image": range(200), "gold": truth})
for worker, accuracy in {"Ana": 0.92, "Ben": 0.75, "Cai": 0.7, "Dee": 0.6, "Eli": 0.5}.items():
    answers[worker] = np.where(rng.random(200) < accuracy, truth, ~truth)

problem = fccma2b_env.from_table(
    answers,
    wide=True,
    item="image",
    gold="gold",
    periods=[1, 2, 10],  # three platforms; who registers where is drawn for each run
    arms_per_agent=2,
)
print(problem.describe(), end="\n\n")

print("Wrong labels beyond those of the best worker, averaged over 10 runs:")
print(f"{'':8} {'this table':>12} {'Bluebirds':>12}")
for policy in ("aae-lcb", "aae-aae", "co-ucb", "random"):
    own = fccma2b_env.evaluate(policy, problem, runs=10, seed=0).regret
    real = fccma2b_env.evaluate(policy, "crowdsourcing", runs=10, seed=0).regret
    print(f"{policy:8} {own.mean():12,.0f} {real.mean():12,.0f}")
