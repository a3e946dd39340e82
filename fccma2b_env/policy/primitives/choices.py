"""Picking an arm by its score. Ties always break uniformly at random."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.comms.payloads import NO_ARM
from fccma2b_env.engine.streams import random_bits
from fccma2b_env.engine.view import View
from fccma2b_env.jit.calls import whole
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Ints, as_index, as_int
from fccma2b_env.jit.intrinsics import count_bits, drop_bits, high_product, larger, lowest_bit
from fccma2b_env.jit.simd import BLOCK, block_not_below
from fccma2b_env.policy.primitives.draws import random_below, reserve_draws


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
    word = 0
    bits = np.uint64(0)
    place = 0
    for later in range(np.uint64(first_word), np.uint64(len(words))):
        if rank >= 0:
            word = as_int(later)
            bits = words[later]
            place = rank
        rank -= count_bits(words[later])
    return 64 * word + lowest_bit(drop_bits(bits, place))


@inlined
def checked_arm(view: View, arm: int) -> Any:
    if not 0 <= whole(arm, "An arm") < view.n_arms:  # flags would pass for arms 0 and 1
        raise IndexError("A rule passed on an arm that does not exist.")
    return as_index(arm)


@inlined
def _after_meeting(view: View, lead: Any, arm: int, score: float) -> tuple[int, int, float]:
    """`lead` is the arm chosen so far, how many have tied with it, and their score."""
    chosen, n_tied, best = lead
    if score < best:
        return chosen, n_tied, best
    if math.isnan(score):
        raise ValueError("An arm's score is NaN.")
    n_tied = 1 if score > best else n_tied + 1
    return as_int(arm) if takes_tie(view, n_tied) else chosen, n_tied, score * 1.0


@inlined
def best_arm(view: View, arms: Any, scores: Any) -> int:
    """The arm among `arms` with the largest `scores[arm]`, or NO_ARM if there are no arms."""
    if len(scores) != view.n_arms:
        raise IndexError("best_arm needs one score for each of the K arms.")
    lead = NO_ARM, 0, -math.inf
    n_in_blocks = len(arms) - len(arms) % BLOCK if arms is view.all_arms else 0
    for start in range(0, n_in_blocks, BLOCK):
        bits = block_not_below(start, scores, lead[2])
        while bits:
            arm = as_index(start + lowest_bit(bits))
            bits = bits & (bits - np.uint64(1))
            lead = _after_meeting(view, lead, arm, scores[arm])
    for position in range(n_in_blocks, len(arms)):
        arm = checked_arm(view, arms[position])
        lead = _after_meeting(view, lead, arm, scores[arm])
    return lead[0]


@inlined
def largest_mean(view: View) -> float:
    """Among the allowed arms."""
    means = view.means
    local = view.local
    largest = -math.inf
    takes_all = len(view.allowed_arms) == view.n_arms
    for arm in range(view.n_arms):
        largest = larger(largest, means[arm] if takes_all | local[arm] else -math.inf)
    return largest


@inlined
def shortlist(view: View) -> Ints:
    """The arms whose entry in `view._margins` is at least 0, in order.

    A dear search first fills the margins, in a loop without branches that can be vectorised.
    """
    margins = view._margins
    listed = view._shortlist
    count = as_index(0)
    for start in range(0, len(margins), BLOCK):
        bits = block_not_below(start, margins, 0.0)
        while bits:
            listed[count] = start + lowest_bit(bits)
            bits = bits & (bits - np.uint64(1))
            count = as_index(count + 1)
    return listed[:count]
