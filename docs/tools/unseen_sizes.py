"""How `learned` does at sizes that it never saw, for docs/tasks.md.

Run: python docs/tools/unseen_sizes.py
"""

from fccma2b_env import evaluate
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.statistics import ERROR
from fccma2b_env.metrics.verdicts import Difference
from fccma2b_env.reports.formats import as_markdown, number

SIZES = [(3, 2, 200), (20, 3, 300), (60, 20, 300), (200, 10, 500), (10, 4, 3_000), (10, 4, 10_000)]

rows = []
for n_arms, n_agents, horizon in SIZES:
    size = {"n_arms": n_arms, "n_agents": n_agents, "horizon": horizon}
    ours, rival = (
        evaluate(name, runs=1_000, workers=2, delay=2, **size)
        for name in ("learned", "local-first")
    )
    difference = Difference(REGRET, ours, rival, ERROR / len(SIZES))
    rows.append(
        {
            "K, M, T": f"{n_arms}, {n_agents}, {horizon:,}",
            "learned": number(ours.regret.mean()),
            "local-first": number(rival.regret.mean()),
            "Difference, safe interval": " to ".join(map(number, difference.safe[1:])),
            "learned is": difference.verdict,
        }
    )
print(as_markdown(rows))
