"""Picking an arm by its score. Ties always break uniformly at random."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.view import View
from fccma2b_env.policy.draws import random_below

NO_ARM = -1


@inlined
def enter_tie(ties: Any, n_tied: int, arm: int, better: bool, as_good: bool) -> int:
    """Update the list of arms that tie for the lead, without a branch to mispredict."""
    n_tied = 0 if better else n_tied
    ties[np.uint32(n_tied)] = arm
    return n_tied + int(as_good)


@inlined
def break_tie(view: View, n_tied: int) -> int:
    return int(view._ties[np.uint32(random_below(view, n_tied))]) if n_tied > 0 else NO_ARM


@inlined
def checked_arm(view: View, arm: int) -> Any:
    if not 0 <= arm < len(view.counts):
        raise IndexError("A rule passed on an arm that does not exist.")
    return np.uint32(arm)


@kernel
def best_arm(view: View, arms: Any, scores: Any) -> int:
    """The arm among `arms` with the largest `scores[arm]`, or NO_ARM if there are no arms."""
    if len(scores) != len(view.counts) or len(arms) > len(scores):
        raise IndexError("best_arm needs one score for each of the K arms, and at most K arms.")
    ties, n_tied, best = view._ties, 0, -math.inf
    for position in range(len(arms)):
        arm = checked_arm(view, arms[position])
        score = scores[arm]
        if math.isnan(score):
            raise ValueError("An arm's score is NaN.")
        n_tied = enter_tie(ties, n_tied, arm, score > best, score >= best)
        best = max(best, score)
    return break_tie(view, n_tied)
