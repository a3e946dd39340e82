"""The test that tells an agent's replays alone from those beside its teammates."""

import itertools

import numpy as np

from fccma2b_env.evaluation.two_samples import Replays, telling_call

FAIR = np.full(50, 0.5)


def call_that_tells(beside, alone, seed):
    """Each call is the toss of a coin, with these chances."""
    rng = np.random.default_rng(seed)

    def tossed(chances):
        return dict(enumerate(map(str, rng.random(len(chances)) < chances)))

    replays = (Replays(tossed(beside), tossed(alone)) for _ in itertools.count())
    return telling_call(next(replays), replays)


def test_one_law_is_never_told_from_itself():
    assert {call_that_tells(FAIR, FAIR, seed) for seed in range(300)} == {None}


def test_one_certain_difference_is_found_among_many_lucky_ones():
    beside = FAIR.copy()
    alone = FAIR.copy()
    beside[17] = 1
    alone[17] = 0
    found = [call_that_tells(beside, alone, seed) for seed in range(100)]
    assert set(found) <= {17, None} and found.count(17) >= 90


def test_many_uncertain_differences_add_up():
    found = [call_that_tells(FAIR + 0.2, FAIR - 0.2, seed) for seed in range(100)]
    assert found.count(None) <= 5
