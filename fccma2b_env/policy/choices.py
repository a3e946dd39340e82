"""Picking an arm by its score. Ties always break uniformly at random."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.intrinsics import count_bits, drop_bits, lowest_bit
from fccma2b_env.engine.view import View
from fccma2b_env.policy.draws import random_below

NO_ARM = -1


@inlined
def takes_tie(view: View, n_tied: int) -> bool:
    """Whether the latest of `n_tied` equal arms replaces the one chosen from the others."""
    return n_tied == 1 or random_below(view, n_tied) == 0


@inlined
def take_from_word(view: View, chosen: int, word: int, tied: Any, n_tied: int) -> int:
    """The same for up to 64 arms at once: the bits of `tied` are the latest of `n_tied` arms."""
    rank = random_below(view, n_tied)
    is_latest = rank < count_bits(tied)
    # Computed either way, which is cheaper than a branch that is taken at random.
    arm = 64 * word + lowest_bit(drop_bits(tied, rank * is_latest) | np.uint64(2**63))
    return arm if is_latest else chosen


@inlined
def checked_arm(view: View, arm: int) -> Any:
    if not 0 <= arm < len(view.counts):
        raise IndexError("A rule passed on an arm that does not exist.")
    return np.uint32(arm)


@kernel
def best_arm(view: View, arms: Any, scores: Any) -> int:
    """The arm among `arms` with the largest `scores[arm]`, or NO_ARM if there are no arms."""
    if len(scores) != len(view.counts):
        raise IndexError("best_arm needs one score for each of the K arms.")
    chosen, n_tied, best = NO_ARM, 0, -math.inf
    for position in range(len(arms)):
        score = scores[checked_arm(view, arms[position])]
        if not score < best:
            if math.isnan(score):
                raise ValueError("An arm's score is NaN.")
            n_tied, best = 1 if score > best else n_tied + 1, score
            if takes_tie(view, n_tied):
                chosen = int(arms[position])
    return chosen
