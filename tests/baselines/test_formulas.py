"""Each algorithm against its formula in NumPy and SciPy, on random statistics."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from baselines import AAEAAE, AAEKL, AAELCB, COUCB, IMED, KLUCB, RobustAAE, Thompson
from fccma2b_env.policy import Context, kl_lower_bound, kl_upper_bound
from fccma2b_env.policy.primitives.posterior import MOST_MASS, tangent


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def bound_by_bisection(mean, count, level, end):
    if count == 0:
        return np.inf if end else -np.inf
    inside = abs(end - 1e-16)
    if mean == end or count * kl(mean, inside) <= level:
        return end
    return optimize.brentq(lambda q: count * kl(mean, q) - level, mean, inside, xtol=1e-14)


def chosen(policy, counts, means, local, slot, times=1, **more):
    context = Context(
        0, tuple(np.flatnonzero(local)), len(counts), 5, 10**6, np.random.default_rng(slot)
    )
    rest = {
        "slot": [slot],
        "active": [1],
        "last_arm": [-1],
        "last_reward": [0.0],
        "last_observed": [0],
    }
    agent = policy(context)
    return [agent.act({"counts": counts, "means": means} | rest | more) for _ in range(times)]


def best(scores, among=True):
    scores = np.where(among, scores, np.nan)
    return set(np.flatnonzero(scores >= np.nanmax(scores) - 1e-9))


def allowed(policy, counts, means, local, slot):
    if isinstance(policy, IMED):
        with np.errstate(all="ignore"):
            return best(
                np.where(counts > 0, -counts * kl(means, means.max()) - np.log(counts), np.inf)
            )
    level = policy.alpha * np.log(1 / policy.delta if policy.delta else slot)
    if isinstance(policy, KLUCB | AAEKL):
        lower, upper = np.array(
            [
                [bound_by_bisection(m, n, level, end) for m, n in zip(means, counts, strict=True)]
                for end in (0, 1)
            ]
        )
    else:
        with np.errstate(divide="ignore"):
            lower, upper = means + np.outer([-1, 1], np.sqrt(level / (2 * counts)))
    candidates = upper >= lower.max()
    if isinstance(policy, COUCB | KLUCB):
        return best(upper)
    if (candidates & local).any():
        return best(-counts, candidates & local)
    return best(-counts, candidates) if isinstance(policy, AAEAAE) else best(lower)


@pytest.mark.parametrize(
    "policy",
    [
        AAELCB(),
        AAELCB(0.1, 0.05),
        AAEAAE(),
        AAEAAE(0.2),
        COUCB(),
        COUCB(0.3, 0.01),
        KLUCB(),
        AAEKL(),
        IMED(),
    ],
    ids=str,
)
def test_a_rule_picks_among_exactly_the_arms_that_its_formula_allows(policy):
    rng = np.random.default_rng(0)
    for _ in range(150):
        n_arms = rng.choice([1, 2, 5, 64, 65, 130], p=[0.05, 0.25, 0.4, 0.1, 0.1, 0.1])
        counts = rng.choice([0, 1, 2, 30, 500, 200_000], n_arms, p=rng.dirichlet(np.ones(6) / 2))
        means = rng.binomial(
            counts, rng.choice([0, 0.1, 0.5, 0.9, 1], n_arms, p=rng.dirichlet(np.ones(5)))
        ) / np.maximum(counts, 1)
        case = (counts, means, rng.random(n_arms) < rng.random(), int(rng.integers(2, 10**5)))
        expected = allowed(policy, *case)
        picks = set(chosen(policy, *case, times=80))
        assert picks == expected if len(expected) <= 4 else picks <= expected, case


@pytest.mark.parametrize("count", [1, 7, 10**3, 10**8])
@pytest.mark.parametrize("level", [0.01, 3.0, 20.0])
def test_kl_bounds(count, level):
    assert kl_upper_bound(0.0, count, level) == pytest.approx(-np.expm1(-level / count), rel=1e-5)
    assert kl_lower_bound(1.0, count, level) == pytest.approx(np.exp(-level / count), abs=1e-12)
    assert (kl_upper_bound(1.0, count, level), kl_lower_bound(0.0, count, level)) == (1, 0)
    for mean in (1e-9, 0.02, 0.5, 0.97, 1 - 1e-9):
        for find, end in ((kl_lower_bound, 0), (kl_upper_bound, 1)):
            assert find(mean, count, level) == pytest.approx(
                bound_by_bisection(mean, count, level, end), abs=1e-9
            )


@pytest.mark.parametrize(
    ("counts", "means"),
    [
        (
            [2000, 12, 40, 3, 300],
            [0.8, 0.5, 0.65, 0.0, 0.75],
        ),  # all but the first win from far tails
        ([0, 1, 5, 5], [0, 1, 0.3, 1]),
        ([5000, 200, 60], [0.02, 0.005, 0.0]),
    ],
)
def test_thompson_picks_each_arm_with_its_posterior_probability(counts, means):
    counts, means = np.array(counts), np.array(means)
    posteriors = stats.beta(1 + counts * means, 1 + counts * (1 - means))
    grid = np.linspace(0, 1, 20_001)[1:, None]
    below = np.maximum(posteriors.cdf(grid), 1e-300)
    chances = integrate.trapezoid(
        posteriors.pdf(grid) * below.prod(axis=1, keepdims=True) / below, axis=0
    )
    picks = np.bincount(
        chosen(Thompson(), counts, means, counts > 0, 9, times=60_000), minlength=len(counts)
    )
    assert stats.chisquare(picks, 60_000 * chances / chances.sum()).pvalue > 1e-3


def test_the_tail_that_thompson_skips_is_within_its_bound():
    for count in (1, 2, 5, 50, 10**4, 10**7):
        for mean in (0, 1e-4, 0.01, 0.3, 0.5, 0.9, 0.999):
            for evidence in (2.0, 3.0, 5.0, 12.0):
                point = bound_by_bisection(mean, count, evidence, 1)
                if point < 1 - 1e-9:
                    tail = stats.beta.sf(point, 1 + count * mean, 1 + count * (1 - mean))
                    assert tail <= tangent(count, mean, point)[1] <= MOST_MASS[int(evidence)] < 1


def test_two_liars_cannot_move_the_robust_rule_and_three_can():
    def choice(n_liars):
        counts, means = np.full((5, 2), 1000), np.tile([0.9, 0.1], (5, 1))
        counts[5 - n_liars :], means[5 - n_liars :] = 10**6, [0, 1]
        pooled = (counts.sum(axis=0), np.average(means, axis=0, weights=counts))
        return chosen(
            RobustAAE(), *pooled, [True, True], 100, 20, sender_counts=counts, sender_means=means
        )

    assert set(choice(2)) == {0} and set(choice(3)) == {1}
