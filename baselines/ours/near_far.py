import math

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    divergence_bound,
    share,
    unmet_assumption,
)

_LEAST_DISPERSION = 0.02  # however steady the rewards, one counts as 50 coin flips at most


@compiled_policy
class NearFar:
    """Our recommended rule: be optimistic about the arms that you can observe, and wary of others.

    An external pull teaches nothing, so optimism about an external arm is wasted. And among many
    arms that are hardly known, one looks good by luck.

    An agent pulls in batches, and shares its totals after each that it has observed. It chooses a
    batch's arm in five steps. Each is a function below, with its formula.

    1. Weigh each arm's n observations, of mean m, as w coin flips.
    2. Estimate each arm's mean as p, under a prior of mean μ and weight κ that all arms share.
    3. Find the leader: the arm with the best estimate, once external ones are marked down.
    4. Pull the leader, or a local arm whose upper bound is larger.
    5. Refit μ and κ to all arms. That takes the place of tuning.

    Below, v(m) is m·(1 − m), or the variance of Gaussian rewards. There is no proof, and a rare
    run stays on a wrong arm.

    Attributes:
        exploration: Scales the level of the upper bounds.
        budget: The share of the team's pulls that exploring one arm may take, roughly.
        crowd: With so many unknown arms, wariness is half of its most.
        batch: A batch has 1 pull, and this share of the agent's earlier pulls of that arm.
        reticence: Share only once the arm's unsent pulls are this share of its other evidence.
            At 0.5, few messages are sent.
    """

    exploration: float = 0.6
    budget: float = 0.05
    crowd: float = 4.0
    batch: float = 0.05
    reticence: float = 0.0

    sharing = "own"

    class State(RuleState):
        """The batch, the prior, the estimates, and what shows how much an observation is worth."""

        arm: int
        pulls_left: int
        pulls: PerArm[int]  # with all of this batch
        pulls_at_last_share: PerArm[int]

        prior_mean: float = 0.5
        prior_weight: float = 2.0
        evidence: PerArm[float]
        estimates: PerArm[float]

        coin_variance: float = 0.25  # Σ v(m) over the agent's own rewards, and one fair coin
        spared_variance: float  # Σ r·(1 − r) over them, which is 0 for coins
        excess_variance: float
        n_jumps: int = 1
        old_counts: PerArm[int]
        old_means: PerArm[float]
        news_slots: PerArm[int]  # when each count was last seen to grow

    def __post_init__(self) -> None:
        for name in ("exploration", "budget", "crowd"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0; got {getattr(self, name)}.")
        for name in ("batch", "reticence"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be at least 0; got {getattr(self, name)}.")

    def unsuited(self, problem: Problem) -> str | None:
        needs = Assumption.SHARED_MEANS | Assumption.NO_PAYOFF | Assumption.ANY_MESSAGES
        return unmet_assumption(problem, needs | Assumption.PROMPT_FEEDBACK)

    def choose(self, view: View, state: State) -> int:
        if state.pulls_left == 0:
            _weigh_evidence(view, state)
            wariness = _wariness(self, view, state)
            _estimate_means(view, state, wariness)
            leader = _find_leader(view, state, wariness)
            state.arm = _largest_index(self, view, state, leader)
            _refit_prior(view, state)
            state.pulls_left = 1 + int(self.batch * state.pulls[state.arm])
            state.pulls[state.arm] += state.pulls_left
        state.pulls_left -= 1
        return state.arm

    def after_pull(self, view: View, state: State) -> None:
        if view.last_observed and not view.is_gaussian:
            state.spared_variance += view.last_reward * (1 - view.last_reward)
            state.coin_variance += _variance(view, view.means[state.arm])
        if view.last_observed and state.pulls_left == 0:
            unsent = state.pulls[state.arm] - state.pulls_at_last_share[state.arm]
            other_evidence = view.counts[state.arm] - unsent + state.prior_weight
            if unsent >= self.reticence * other_evidence:
                for arm in view.local_arms:
                    state.pulls_at_last_share[arm] = state.pulls[arm]
                share(view)  # totals, so each share repairs the lost ones


@compiled_helper
def _variance(view: View, mean: float) -> float:
    return view.reward_scale**2 if view.is_gaussian else mean * (1 - mean)


@compiled_helper
def _dispersion(state: NearFar.State) -> float:
    """d, the rewards' variance over that of coins: 1 − Σ r·(1 − r) / Σ v(m)."""
    return max(_LEAST_DISPERSION, 1 - state.spared_variance / state.coin_variance)


@compiled_helper
def _noise(view: View, state: NearFar.State) -> float:
    """ν, the variance that links add, over v(μ).

    When a count grows from n₀ to n, then (m − m₀)²·n₀·n/(n − n₀) estimates the variance of one
    observation. The rewards explain d·v(m) of it, and ν is the average of the rest.
    """
    dispersion = _dispersion(state)
    for arm in range(view.n_arms):
        old_count = state.old_counts[arm]
        count = view.counts[arm]
        if count > old_count:
            mean = view.means[arm]
            if old_count > 0:
                jump = (mean - state.old_means[arm]) ** 2 * old_count * count / (count - old_count)
                state.excess_variance += jump - dispersion * _variance(view, mean)
                state.n_jumps += 1
            state.old_counts[arm] = count
            state.old_means[arm] = mean
            state.news_slots[arm] = view.slot
    return max(0.0, state.excess_variance) / state.n_jumps / _variance(view, state.prior_mean)


@compiled_helper
def _weigh_evidence(view: View, state: NearFar.State) -> None:
    """Step 1: w = n / (d + ν·h), where h is the share of the n that the agent heard from others."""
    dispersion = _dispersion(state)
    noise = _noise(view, state)
    for arm in range(view.n_arms):
        count = view.counts[arm]
        heard = 1 - view.local[arm] * state.pulls[arm] / max(1, count)
        state.evidence[arm] = count / (dispersion + noise * heard)


@compiled_helper
def _wariness(self: NearFar, view: View, state: NearFar.State) -> float:
    """ω = u² / (u² + crowd²), where u = Σ κ/(w + κ) counts the arms that are still unknown."""
    n_unknown = 0.0
    for arm in range(view.n_arms):
        n_unknown += state.prior_weight / (state.evidence[arm] + state.prior_weight)
    return n_unknown**2 / (n_unknown**2 + self.crowd**2)


@compiled_helper
def _estimate_means(view: View, state: NearFar.State, wariness: float) -> None:
    """Step 2: p = (w·m + κ·μ) / (w + κ). An external arm has ω·κ in place of κ."""
    for arm in range(view.n_arms):
        made_up = state.prior_weight * (1.0 if view.local[arm] else wariness)
        total = state.evidence[arm] * view.means[arm] + made_up * state.prior_mean
        state.estimates[arm] = total / (state.evidence[arm] + made_up)


@compiled_helper
def _find_leader(view: View, state: NearFar.State, wariness: float) -> int:
    """Step 3: the largest p. An external arm, last heard of in slot s, is marked down by
    ω + ln(t/s) standard errors of sqrt(v(p) / (w + κ + 1))."""
    scores = view.scores
    for arm in range(view.n_arms):
        scores[arm] = state.estimates[arm]
        if not view.local[arm]:
            staleness = math.log(view.slot / max(1, state.news_slots[arm]))
            weight = state.evidence[arm] + state.prior_weight
            error = math.sqrt(_variance(view, state.estimates[arm]) / (weight + 1))
            scores[arm] -= (wariness + staleness) * error
    return best_arm(view, view.allowed_arms, scores)


@compiled_helper
def _largest_index(self: NearFar, view: View, state: NearFar.State, leader: int) -> int:
    """Step 4: an external leader's index is p. A local arm's is the largest q with

        W·KL(p, q) ≤ exploration·ln(budget·L/W).

    W is w + κ, and L = M·(T − t + 1)/d is the evidence that the team could still gather.
    """
    indices = view.scores
    for arm in range(view.n_arms):
        indices[arm] = -math.inf
    indices[leader] = state.estimates[leader]
    left = view.n_agents * (view.horizon - view.slot + 1) / _dispersion(state)
    for arm in view.local_arms:
        weight = state.evidence[arm] + state.prior_weight
        level = self.exploration * math.log(self.budget * left / weight)
        indices[arm] = divergence_bound(view, state.estimates[arm], weight, level, True)
    return best_arm(view, view.allowed_arms, indices)


@compiled_helper
def _refit_prior(view: View, state: NearFar.State) -> None:
    """Step 5: one round of MacKay's evidence update (Neural Computation, 1992), in which an arm
    has the say γ = w/(w + κ). One made-up arm of mean 1/2 keeps the prior from collapsing.

        μ ← (Σ γ·m + γ₀/2) / (Σ γ + γ₀), with γ₀ = 1/(1 + κ)
        κ ← v(μ)·(Σ γ + 1) / (Σ (γ·(m − μ))² + (v(μ)/σ)²/2)

    σ is 1/2. For Gaussian rewards it is their standard deviation, and the made-up mean is μ.
    """
    variance = _variance(view, state.prior_mean)
    total_say = 0.0
    total = 0.0
    spread = 0.0
    for arm in range(view.n_arms):
        say = state.evidence[arm] / (state.evidence[arm] + state.prior_weight)
        total_say += say
        total += say * view.means[arm]
        spread += (say * (view.means[arm] - state.prior_mean)) ** 2
    made_up_say = 1 / (1 + state.prior_weight)
    made_up_mean = state.prior_mean if view.is_gaussian else 0.5
    made_up_spread = (variance / view.reward_scale) ** 2 / 2
    state.prior_mean = (total + made_up_say * made_up_mean) / (total_say + made_up_say)
    state.prior_weight = variance * (total_say + 1) / (spread + made_up_spread)
