"""The bounds against values worked out by hand, and against the printed sums term by term."""

import math

import pytest

from fccma2b_env import Problem, theory

PROBLEM = Problem(
    means=[0.8, 0.5, 0.2], local_arms=[[0, 1], [1], [2]], periods=[2, 1, 10], horizon=1000
)
INSTANCE = PROBLEM.instance(0)


def test_rates_and_gaps():
    assert theory.total_rate(INSTANCE) == pytest.approx(1.6)
    assert theory.arm_rates(INSTANCE) == pytest.approx([0.5, 1.5, 0.1])
    assert theory.gaps(INSTANCE) == pytest.approx([0, 0.3, 0.6])
    assert theory.rate_ratio(INSTANCE) == pytest.approx(3.2)


def test_theorem_1():
    # KL(0.5, 0.8) = ln 1.25 and KL(0.2, 0.8) = 0.6·ln 4, so the sum is 1.344426 + 0.721348.
    assert theory.lower_bound_term(INSTANCE) == pytest.approx(7.377759 * 2.065774, rel=1e-6)
    assert theory.lower_bound_term(Problem(means=[1, 0.5, 1]).instance(0)) == 0


def test_d4():
    # The slowest poor arm has Θ = 0.1 and Δ = 0.6: 16 · 3 · 6.907755 / 2.88.
    assert theory.aae_aae_mistakes(INSTANCE) == pytest.approx(115.12925)
    assert theory.aae_aae_regret(INSTANCE) == pytest.approx(69.07755)
    assert theory.aae_aae_regret(Problem(means=[0.5, 0.5]).instance(0)) == 0


def test_lemma_1():
    assert theory.coverage_bound(INSTANCE, agent=0, slot=10) == pytest.approx(1 - 2 * 10 * 2 / 1000)


@pytest.mark.parametrize(
    ("alpha", "delta", "horizon", "delay"),
    [
        (3, None, 1000, 40),
        (0.5, None, 300_000, 0),
        (2, None, 300_000, 5000),
        (0.01, 0.5, 1000, 900),
    ],
)
def test_theorem_3(alpha, delta, horizon, delay):
    level = alpha * math.log(1 / delta if delta else horizon)
    expected = 1.6 * delay
    for gap, rate, holders in ((0.3, 1.5, (0.5, 1)), (0.6, 0.1, (0.1,))):
        outstanding = sum(min(delay * own, 8 * level / gap**2) for own in holders)
        expected += max(
            4 * level / gap * (2 + 3 * rate / 0.5) + outstanding * gap,
            12 * rate * 3 * level / (gap * 0.5) + 3 * delay * rate * gap,
        )
    for period, held in ((2, 0.5 + 1.5), (1, 1.5), (10, 0.1)):
        slots = range(period, horizon + 1, period)
        expected += 2 * (1 + 1.5 / 0.5) * sum(t * held * (delta or 1 / t) ** alpha for t in slots)
    instance = PROBLEM.replace(delay=delay).instance(0)
    assert theory.aae_lcb_upper_bound(instance, horizon, alpha, delta) == pytest.approx(
        expected, rel=1e-9
    )


def test_theorem_3_says_nothing_without_a_route():
    assert theory.aae_lcb_upper_bound(PROBLEM.replace(network=[[0, 1]]).instance(0)) == math.inf
