"""How often `compare` names a winner between two policies whose means are equal.

Run: python docs/tools/equal_means.py

Each pair of shipped policies at each point gives a law of differences, which is moved to a mean of
0. A trial draws runs from it, and looks at them as `compare` does. The script fails if any pair
names a winner in over 5% of its trials.
"""

import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fccma2b_env import Result, run_study
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.statistics import ERROR, safe_interval, sample_of
from fccma2b_env.metrics.stopping import looks_for_a_verdict
from fccma2b_env.metrics.verdicts import UNDECIDED, Difference

LOOKS = looks_for_a_verdict(640)
# Every pair gets a few trials, and one that comes near the limit gets many.
FEW_TRIALS = 300
MANY_TRIALS = 4_000
NEAR = 0.02


class Pair(NamedTuple):
    """Two shipped policies at one point."""

    name: str
    one: Result
    other: Result


def shipped_pairs() -> Iterator[Pair]:
    for study in ("leaderboard", "communication", "rl-tasks"):
        for jobs in run_study(study)._by_point():
            for one, other in itertools.combinations([job for job in jobs if job.result], 2):
                yield Pair(f"{study}: {one.policy} and {other.name}", one.played, other.played)


def runs_like(template: Result, regret: np.ndarray) -> Result:
    """With the template's floor, and so its imagined run."""
    same = np.ones(len(regret))
    unused = dict.fromkeys(["agent_regret", "regret_curve", "messages", "cost", "honest_regret"])
    return Result(
        seeds=np.arange(len(regret)),
        regret=regret,
        slots=template.slots,
        random_regret=same * template.random_regret.mean(),
        locked_share=same * template.locked_share[0],
        **unused,
    )


def share_with_a_winner(pair: Pair, n_trials: int, rng: np.random.Generator) -> float:
    whole = Difference(REGRET, pair.one, pair.other)
    draws = rng.choice(whole.values - whole.values.mean(), (LOOKS[-1], n_trials))
    error = ERROR / len(LOOKS)
    has_winner = np.full(n_trials, False)
    for runs in LOOKS:
        # A verdict needs this interval to exclude 0, and it is quick to find for all trials.
        _, low, high = safe_interval(sample_of(draws[:runs]), whole._imagined, error)
        for trial in np.flatnonzero(((low > 0) | (high < 0)) & ~has_winner):
            values = draws[:runs, trial]
            one, other = (runs_like(pair.one, each.clip(0)) for each in (values, -values))
            has_winner[trial] = Difference(REGRET, one, other, error).verdict != UNDECIDED
    return float(has_winner.mean())


def main() -> None:
    rng = np.random.default_rng(0)
    shares = {}
    for pair in shipped_pairs():
        share = share_with_a_winner(pair, FEW_TRIALS, rng)
        shares[pair.name] = share_with_a_winner(pair, MANY_TRIALS, rng) if share >= NEAR else share
    print(f"{len(shares):,} pairs name a winner in {np.mean([*shares.values()]):.2%} of trials.")
    for name in sorted(shares, key=shares.__getitem__, reverse=True)[:5]:
        print(f"{shares[name]:.1%}  {name}")
    sys.exit(0 if max(shares.values()) <= ERROR else "A pair passes 5%.")


if __name__ == "__main__":
    main()
