"""Picking an arm by its score. Ties always break uniformly at random."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.messages.letters import NO_ARM
from fccma2b_env.engine.streams import random_bits
from fccma2b_env.engine.view import View
from fccma2b_env.jit.calls import whole
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import as_index, as_int
from fccma2b_env.jit.intrinsics import count_bits, drop_bits, high_product, lowest_bit
from fccma2b_env.policy.draws import random_below, reserve_draws


@inlined
def takes_tie(view: View, n_tied: int) -> bool:
    """Whether the latest of `n_tied` equal arms replaces the one chosen from the others."""
    return n_tied == 1 or random_below(view, n_tied) == 0


@inlined
def draw_for_tie(view: View) -> Any:
    """Drawn before the tie is known, these bits are ready when it is."""
    key, number = reserve_draws(view, 1)
    return random_bits(key, number)


@inlined
def any_tied_arm(words: Any, first_word: int, n_tied: int, luck: Any) -> int:
    """One of the `n_tied` arms whose bits are set in the words from `first_word` on."""
    if n_tied == 0:
        return NO_ARM
    rank = high_product(luck, np.uint64(n_tied))
    word, bits, place = 0, np.uint64(0), 0
    for later in range(np.uint64(first_word), np.uint64(len(words))):
        if rank >= 0:
            word, bits, place = as_int(later), words[later], rank
        rank -= count_bits(words[later])
    return 64 * word + lowest_bit(drop_bits(bits, place))


@inlined
def checked_arm(view: View, arm: int) -> Any:
    if not 0 <= whole(arm, "An arm") < len(view.counts):  # flags would pass for arms 0 and 1
        raise IndexError("A rule passed on an arm that does not exist.")
    return as_index(arm)


@inlined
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
