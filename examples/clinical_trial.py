"""A cooperative trial: a clinic follows up only the treatments that it offers.

The counts are invented, and the result is a simulation, not a clinical finding.
"""

import pandas as pd

import fccma2b_env

# The path of a CSV or .xlsx file works in place of the DataFrame.
records = pd.DataFrame(
    [
        ("City", "standard care", 270, 600),
        ("City", "drug A", 152, 400),
        ("Harbour", "standard care", 141, 300),
        ("Harbour", "drug B", 100, 200),
        ("University", "drug A", 36, 100),
        ("University", "surgery", 30, 150),
    ],
    columns=["clinic", "treatment", "relapses", "patients"],
)

problem = fccma2b_env.from_table(
    records,
    arm="treatment",
    successes="relapses",
    trials="patients",
    minimize=True,  # a relapse is a bad outcome
    agent="clinic",  # sets each clinic's local arms and its rate
)
print(problem.describe(), end="\n\n")

print("Relapses beyond those of the best treatment, averaged over 5 runs:")
for policy in ("aae-lcb", "aae-aae", "co-ucb", "random"):
    regret = fccma2b_env.evaluate(policy, problem, runs=5, seed=0).regret
    print(f"{policy:8} {regret.mean():8,.0f}")
