import math

from baselines._teams import ReadsNotes
from fccma2b_env import Problem
from fccma2b_env.policy import (
    SHARED,
    Assumption,
    Message,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    divergence,
    send,
    share,
    unmet_assumption,
)

# Step 1: the rewards' dispersion, which is their variance over that of coins with their means.
_LEAST_DISPERSION = 0.02  # however steady the rewards, one counts as 50 coin flips at most
_COIN_VARIANCE = 0.25  # the estimate starts from one fair coin flip
# Step 1: the noise.
_NOISE_DISCOUNT = 0.85  # the part of the measured excess variance that is put down to noise
_FIRST_EXCESS = 0.3  # the excess that is assumed once any noise shows
_FIRST_EXCESS_WEIGHT = 3  # and the number of measurements that it counts as
_HALF_TRUST_COUNT = 2  # against the mean of so many observations, a measurement counts about half
_LEAST_TRUST = 0.1  # added to what each measurement counts
_ROUGH_PRIOR_WEIGHT = 2  # made-up observations in the rough mean that gives an arm's variance
_ROUGH_RANGE = 0.01, 0.99  # that mean stays within this, so that the variance is never 0
# Step 1: the prior.
_MOST_LIKENESS = 40  # caps the prior's weight, in units of one over a coin's variance
# Step 2: the mean m* that an arm must be able to beat.
_TOP_PRIOR_WEIGHT = 0.9  # the leader's mean is shrunk by only this many observations
_TOP_SHARES = 0.8, 0.2  # m* mixes that mean and the leader's outlook in these shares
# Step 2: N, which is the smaller of a budget that grows and one that runs out.
_BUDGET_PER_LEADER_WEIGHT = 2.2  # the first grows with the evidence on the leader
_FIRST_BUDGET = 12  # from this, so that every arm gets its first looks
_BUDGET_PER_PULL = 0.04  # and with the team's pulls so far for each arm
_BUDGET_PER_PULL_LEFT = 0.6  # the second is this share of the pulls left for each arm
# Step 2: the level, as a function of the room r = ln(N/n).
_LEAST_WEIGHT = 0.3  # the n of an arm that was never observed
_LEVEL_SLOPE = 1.25  # the level is this times r,
_LEVEL_BEND = 2.55  # less this times ln(1 + r),
_LEVEL_OFFSET = 0.27  # plus this,
_LEAST_LEVEL_SLOPE = 0.43  # and at least this times r
_LONG_BUDGET = 650  # past this N a wrong leader costs more, so the level rises
_STAKES = 0.7  # by this times ln(N over that)
_FULL_STAKES_ROOM = 2  # for arms with this much room, and in proportion below it
_LIKENESS_BONUS = 0.58  # among arms that look alike a look costs little, so the level rises too
_LIKENESS_OFFSET = 2  # added to n there, which limits that rise for new arms
_OPTIMISM = 0.28  # posterior standard deviations that are added when ranking the arms worth a look
# Step 2: a choice is repeated, as a few more pulls hardly change estimates that are dear to make.
_REPEATS_PER_OBSERVATION = 0.03  # for each observation of the arm
_MOST_OBSERVATIONS_PER_PULL = 3  # of which only so many count for each pull that was planned
# Step 3.
_FIRST_HARM = 0.85  # the regret that silence must cost before the first share
_HARM_PER_SHARE = 0.28  # and how much more before each later one
_GROWTH = 0.37  # an arm's unsent observations are news at this share of its others,
_LEAST_GROWTH = 5  # plus so many
_NOISE_URGENCY = 60  # these thresholds are divided by 1 + this times the noise's variance
# Step 4.
_PATIENCE_FACTOR = 2  # ask once the slot is this multiple of the one with the last news,
_PATIENCE_SLOTS = 20  # plus so many


@compiled_policy
class LocalNews(ReadsNotes):
    """Our heuristic: explore among local arms only, and speak only when there is news.

    1. Estimate. An observation that was heard weighs less the noisier such observations prove. An
       arm's outlook is its mean, shrunk towards that of all arms by as much as they look alike.
       The leader is the arm with the best outlook.
    2. Explore. A local arm is still worth a look while n·KL(m, m*) is below a level that grows
       with ln(N/n), where N grows with the leader's count and ends with the horizon. Pull the most
       promising such arm, or else the leader.
    3. Tell. Share everything once silence has cost enough regret: what the agent spent on looks
       that others may repeat, and what they lose if their leader is not its own. Also share once
       an arm's unsent observations are a large part of all. Noise blurs what was told, so
       with it, tell sooner.
    4. Ask. An agent that follows an external leader, and has long heard nothing new of it, asks
       for news. That repairs a lost message.

    There is no proof. The constants were fitted on problems 0 to 99 and 1,000 to 1,059 of
    `docs/tools/generated.py`, on the default problem, and on the first two scenarios of the study
    `communication`, with other seeds.

    Attributes:
        exploration: Scales the level in step 2.
        reticence: Scales what step 3 waits for. More sends fewer messages.
    """

    exploration: float = 1.0
    reticence: float = 1.0

    sharing = "own"
    _dialect = "local-news"
    _notes_are_harmless = True  # they only ask for news

    class State(RuleState):
        """An agent's observations by their origin, its estimates, its plan and its news."""

        own_counts: PerArm[int]
        own_sums: PerArm[float]
        unsent_counts: PerArm[int]
        unsent_sums: PerArm[float]
        heard_counts: PerArm[int]
        heard_sums: PerArm[float]

        spared_variance: float  # the sum of r(1 − r) over its own rewards
        coin_variance: float  # and that of m(1 − m)
        is_noisy: bool
        excess_variance: float  # summed over the measurements of the noise
        n_excesses: float  # what those count as
        weights: PerArm[float]  # the number of coin flips that would tell as much
        means: PerArm[float]
        prior_mean: float
        prior_weight: float  # 0 until the first decision
        outlooks: PerArm[float]
        leader: int

        planned_arm: int
        pulls_left: int
        n_planned: int

        harm: float  # the regret that silence has cost since the last share
        n_shares: int
        last_look: int  # the slot in which it last looked for news to tell
        leader_heard_of: int  # the slot

    def __post_init__(self) -> None:
        if not (self.exploration > 0 and self.reticence > 0):
            raise ValueError(
                "exploration and reticence must be above 0; "
                f"got {self.exploration} and {self.reticence}."
            )

    def unsuited(self, problem: Problem) -> str | None:
        needs = Assumption.BOUNDED_REWARDS | Assumption.NO_PAYOFF | Assumption.ANY_MESSAGES
        return unmet_assumption(problem, needs | Assumption.PROMPT_FEEDBACK)

    def choose(self, view: View, state: State) -> int:
        if state.pulls_left <= 0:
            _plan(view, state, _explore(view, state, self.exploration))
        state.pulls_left -= 1
        return state.planned_arm

    def after_pull(self, view: View, state: State) -> None:
        if view.last_observed:
            _add_own(view, state, view.last_arm, view.last_reward)
        if state.pulls_left > 0:
            return
        if view.last_observed:
            _tell_any_news(view, state, self.reticence / (1 + _NOISE_URGENCY * _noise(state)))
        elif view.slot > _PATIENCE_FACTOR * state.leader_heard_of + _PATIENCE_SLOTS:
            state.leader_heard_of = view.slot
            send(view, 0, view.last_arm)
        state.last_look = view.slot

    def on_message(self, message: Message, view: View, state: State) -> None:
        if message.kind == SHARED:
            state.pulls_left = 0
            for arm in range(view.n_arms):
                if view.counts[arm] > state.own_counts[arm] + state.heard_counts[arm]:
                    _add_heard(view, state, arm)
        elif 0 <= message.arm < view.n_arms and state.own_counts[message.arm] > 0:
            share(view, to=message.sender)


@compiled_helper
def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled_helper
def _dispersion(state: LocalNews.State) -> float:
    spared = state.spared_variance / (state.coin_variance + _COIN_VARIANCE)
    return max(_LEAST_DISPERSION, 1 - spared)


@compiled_helper
def _noise(state: LocalNews.State) -> float:
    """The variance that a message seems to add to an observation."""
    if not state.is_noisy:
        return 0.0
    excess = max(0.0, state.excess_variance + _FIRST_EXCESS)
    return _NOISE_DISCOUNT * excess / (state.n_excesses + _FIRST_EXCESS_WEIGHT)


@compiled_helper
def _add_own(view: View, state: LocalNews.State, arm: int, reward: float) -> None:
    state.own_counts[arm] += 1
    state.own_sums[arm] += reward
    state.unsent_counts[arm] += 1
    state.unsent_sums[arm] += reward
    state.spared_variance += reward * (1 - reward)
    state.coin_variance += view.means[arm] * (1 - view.means[arm])
    state.harm += max(0.0, state.outlooks[state.leader] - state.outlooks[arm])


@compiled_helper
def _add_heard(view: View, state: LocalNews.State, arm: int) -> None:
    count = view.counts[arm] - state.own_counts[arm]
    total = view.counts[arm] * view.means[arm] - state.own_sums[arm]
    if abs(total - round(total)) > 1e-6:
        state.is_noisy = True
    if state.is_noisy:
        _measure_noise(state, arm, count - state.heard_counts[arm], total - state.heard_sums[arm])
    state.heard_counts[arm] = count
    state.heard_sums[arm] = total
    if arm == state.leader:
        state.leader_heard_of = view.slot


@compiled_helper
def _measure_noise(state: LocalNews.State, arm: int, n_new: int, new_total: float) -> None:
    """Noise shows in how much further new observations fall from the mean than rewards would."""
    n_old = state.own_counts[arm] + state.heard_counts[arm]
    weight = n_old + state.prior_weight
    if weight == 0:
        return
    old_total = state.own_sums[arm] + state.heard_sums[arm]
    mean = _clipped(_shrunk(state, n_old, old_total, state.prior_weight), 0.0, 1.0)
    variance = (new_total - n_new * mean) ** 2 / (n_new * (1 + n_new / weight))
    trust = n_old / (n_old + _HALF_TRUST_COUNT) + _LEAST_TRUST
    state.excess_variance += trust * (variance - _dispersion(state) * mean * (1 - mean))
    state.n_excesses += trust


@compiled_helper
def _weigh(view: View, state: LocalNews.State) -> None:
    """Find each arm's mean and weight, with heard observations trusted less under noise."""
    dispersion = _dispersion(state)
    noise = _noise(state)
    for arm in range(view.n_arms):
        trust = 1.0
        if noise > 0:
            known = view.counts[arm] * view.means[arm]
            rough_mean = _shrunk(state, view.counts[arm], known, _ROUGH_PRIOR_WEIGHT)
            rough_mean = _clipped(rough_mean, *_ROUGH_RANGE)
            variance = dispersion * rough_mean * (1 - rough_mean)
            trust = variance / (variance + noise)
        count = state.own_counts[arm] + trust * state.heard_counts[arm]
        total = state.own_sums[arm] + trust * state.heard_sums[arm]
        state.means[arm] = _clipped(total / count, 0.0, 1.0) if count > 0 else 0.0
        state.weights[arm] = count / dispersion


@compiled_helper
def _fit_prior(view: View, state: LocalNews.State) -> None:
    """One round of the method of moments, for a Beta distribution of the arms' means.

    An arm has more say the less it is shrunk. The sums start from those of a uniform prior.
    """
    centre = state.prior_mean
    says = 1.0
    total = 0.5
    squared_says = 2.0
    spread = centre * (1 - centre) * squared_says / 3
    for arm in range(view.n_arms):
        weight = state.weights[arm]
        mean = state.means[arm]
        if weight > 0:
            say = weight / (weight + state.prior_weight)
            says += say
            total += say * mean
            squared_says += say**2
            spread += say**2 * ((mean - centre) ** 2 - centre * (1 - centre) / weight)
    state.prior_mean = total / says
    coin = state.prior_mean * (1 - state.prior_mean)
    fitted = coin / max(spread / squared_says, 1e-9) - 1
    state.prior_weight = _clipped(fitted, 1.0, _MOST_LIKENESS / coin)


@compiled_helper
def _shrunk(state: LocalNews.State, weight: float, total: float, prior_weight: float) -> float:
    return (total + prior_weight * state.prior_mean) / (weight + prior_weight)


@compiled_helper
def _find_leader(view: View, state: LocalNews.State) -> int:
    if state.prior_weight == 0:
        state.prior_mean, state.prior_weight = 0.5, 2.0  # the uniform prior, Beta(1, 1)
    _weigh(view, state)
    _fit_prior(view, state)
    for arm in range(view.n_arms):
        weight = state.weights[arm]
        mean = state.means[arm]
        state.outlooks[arm] = _shrunk(state, weight, weight * mean, state.prior_weight)
    leader = best_arm(view, view.allowed_arms, state.outlooks)
    if leader != state.leader:
        state.leader = leader
        state.leader_heard_of = view.slot
    return leader


@compiled_helper
def _budget(view: View, state: LocalNews.State) -> float:
    """N."""
    pulls_per_arm = view.n_agents / view.n_arms  # in a slot
    growing = _BUDGET_PER_LEADER_WEIGHT * state.weights[state.leader] + _FIRST_BUDGET
    growing += _BUDGET_PER_PULL * view.slot * pulls_per_arm
    slots_left = view.horizon - view.slot + 1
    return min(growing, _BUDGET_PER_PULL_LEFT * slots_left * pulls_per_arm / _dispersion(state))


@compiled_helper
def _level(budget: float, weight: float, stakes: float, likeness: float) -> float:
    room = math.log(budget / max(weight, _LEAST_WEIGHT))
    level = _LEVEL_SLOPE * room - _LEVEL_BEND * math.log(1 + room) + _LEVEL_OFFSET
    level = max(level, _LEAST_LEVEL_SLOPE * room)
    level += stakes * min(room / _FULL_STAKES_ROOM, 1.0)
    return level + _LIKENESS_BONUS * math.log(1 + likeness / (weight + _LIKENESS_OFFSET))


@compiled_helper
def _explore(view: View, state: LocalNews.State, exploration: float) -> int:
    leader = _find_leader(view, state)
    weights = state.weights
    means = state.means
    outlooks = state.outlooks
    top = _shrunk(state, weights[leader], weights[leader] * means[leader], _TOP_PRIOR_WEIGHT)
    top = _TOP_SHARES[0] * top + _TOP_SHARES[1] * outlooks[leader]
    budget = _budget(view, state)
    stakes = _STAKES * math.log(max(budget / _LONG_BUDGET, 1.0))
    likeness = state.prior_weight / _COIN_VARIANCE * state.prior_mean * (1 - state.prior_mean)
    n_open = 0
    for arm in view.local_arms:
        weight = weights[arm]
        view.scores[arm] = -math.inf
        if arm == leader or weight >= budget:
            continue
        level = exploration * _level(budget, weight, stakes, likeness)
        if means[arm] >= top or weight * divergence(view, means[arm], top) < level:
            variance = outlooks[arm] * (1 - outlooks[arm]) / (weight + state.prior_weight + 1)
            view.scores[arm] = outlooks[arm] + _OPTIMISM * math.sqrt(variance)
            n_open += 1
    return best_arm(view, view.local_arms, view.scores) if n_open else leader


@compiled_helper
def _plan(view: View, state: LocalNews.State, arm: int) -> None:
    n_seen = state.own_counts[arm] if view.local[arm] else min(view.counts[arm], view.slot)
    n_seen = min(n_seen, _MOST_OBSERVATIONS_PER_PULL * state.n_planned)
    state.planned_arm = arm
    state.pulls_left = 1 + int(_REPEATS_PER_OBSERVATION * n_seen)
    state.n_planned += state.pulls_left


@compiled_helper
def _public_leader(view: View, state: LocalNews.State) -> int:
    """The leader without this agent's unsent observations."""
    dispersion = _dispersion(state)
    leader = 0
    best = -math.inf
    for arm in view.allowed_arms:
        weight = state.weights[arm] - state.unsent_counts[arm] / dispersion
        total = state.weights[arm] * state.means[arm] - state.unsent_sums[arm] / dispersion
        outlook = _shrunk(state, weight, total, state.prior_weight)
        if outlook > best:
            leader = arm
            best = outlook
    return leader


@compiled_helper
def _tell_any_news(view: View, state: LocalNews.State, reticence: float) -> None:
    leader = _find_leader(view, state)
    gap = state.outlooks[leader] - state.outlooks[_public_leader(view, state)]
    state.harm += gap * (view.n_agents - 1) * (view.slot - state.last_look)
    n_unsent = state.unsent_counts[view.last_arm]
    n_others = view.counts[view.last_arm] - n_unsent
    has_grown = n_unsent >= reticence * (_GROWTH * n_others + _LEAST_GROWTH)
    if has_grown or state.harm >= reticence * (_FIRST_HARM + _HARM_PER_SHARE * state.n_shares):
        share(view)
        state.unsent_counts[:] = 0
        state.unsent_sums[:] = 0
        state.harm = 0
        state.n_shares += 1
