"""The rivals for the other models: against plain twins, and against published values."""

import math

import numpy as np
import pytest
from helpers import assert_same_runs, play, standard_error

from baselines import (
    CAUCB,
    COUCB,
    Exp3Coop,
    FedLinUCB,
    GossipUCB,
    LinUCB,
    MCTopM,
    MusicalChairs,
    RhoRand,
)
from fccma2b_env import Problem, Study, compiled_payoff, compiled_policy, evaluate, scenario, trace
from fccma2b_env.engine.streams import below, in_slot, uniform
from fccma2b_env.payoffs import Collisions, Linear, Matching, RewardTable
from fccma2b_env.policy import compiled_helper, kl_upper_bound
from fccma2b_env.studies.study_plan import make_plan

pytestmark = pytest.mark.slow


class Twin:
    """Meets the luck of a compiled rule: the same key, and the same first draw of a decision."""

    sharing = "own"

    def __init__(self, context, **parameters):
        vars(self).update(parameters, context=context, key=context.rng.bit_generator.random_raw())
        self.start()

    def start(self):
        pass

    def act(self, observation):
        self.slot = int(observation["slot"][0])
        self.luck = np.uint64(in_slot(np.uint64(self.key), self.slot))
        return int(self.choose(observation))

    def one_of(self, options):
        return options[below(self.luck, 0, len(options))]


class IndexTwin(Twin):
    def start(self):
        self.ties = self.context.rng.random(self.context.n_arms)
        self.rank, self.is_seated, self.indices = None, False, None

    def top(self, seen):
        level, self.last_indices = math.log(self.slot), self.indices
        self.indices = [
            math.inf
            if n == 0
            else kl_upper_bound(m, n, level)
            if self.kl
            else m + (2 * level / n) ** 0.5
            for m, n in zip(seen["means"], seen["counts"], strict=True)
        ]
        order = sorted(range(len(self.ties)), key=lambda i: (self.indices[i], self.ties[i]))
        return order[::-1][: self.context.n_agents]


class RhoRandTwin(IndexTwin):
    def choose(self, seen):
        if self.rank is None or seen["last_signal"]:
            self.rank = self.one_of(range(self.context.n_agents))
        return self.top(seen)[self.rank]


class MCTopMTwin(IndexTwin):
    paper_order = False

    def choose(self, seen):
        top, arm = self.top(seen), seen["last_arm"][0]
        if not seen["counts"].all():
            return top[0]
        if self.paper_order and arm not in top:
            self.is_seated = False
            return self.newcomer(top, arm)
        if seen["last_signal"] and not self.is_seated:
            return self.one_of(top)
        self.is_seated = arm in top
        return arm if self.is_seated else self.newcomer(top, arm)

    def newcomer(self, top, arm):
        return self.one_of([i for i in top if self.last_indices[i] <= self.last_indices[arm]])


class ChairsTwin(Twin):
    def start(self):
        self.signals = []

    def choose(self, seen):
        self.signals.append(seen["last_signal"][0])
        n_arms, first = self.context.n_arms, self.exploration_slots
        if self.slot <= first:
            return self.one_of(range(n_arms))
        if self.slot == first + 1:
            share = sum(self.signals) / first
            count = n_arms if share == 1 else round(math.log(1 - share, 1 - 1 / n_arms) + 1)
            self.chairs = np.argsort(-seen["means"])[:count]
        return self.one_of(self.chairs) if all(self.signals[first + 1 :]) else seen["last_arm"][0]


class LinearTwin(Twin):
    alpha = None

    def start(self):
        size = self.context.n_features
        self.table, self.unsent = np.eye(size + 1, size), np.zeros((size + 1, size))

    def choose(self, seen):
        inverse, vectors = np.linalg.inv(self.table[:-1]), seen["features"]
        widths = np.einsum("ai,ij,aj->a", vectors, inverse, vectors) ** 0.5
        return (vectors @ inverse @ self.table[-1] + 0.5 * widths).argmax()

    def after_pull(self, seen):
        vector = seen["features"][seen["last_arm"][0]]
        news = np.outer([*vector, *seen["last_reward"]], vector)
        if self.alpha is None:
            self.table += news
            return
        self.unsent += news
        before, after = (np.linalg.det(own[:-1]) for own in (self.table, self.table + self.unsent))
        if after > (1 + self.alpha) * before:
            self.context.send(values=self.unsent.ravel(), to=0)
            self.unsent[:] = 0

    def on_message(self, message, seen):
        table = message.values.reshape(self.table.shape)
        self.table = table if self.context.index else self.table + table
        if self.context.index == 0:
            self.context.send(values=self.table.ravel(), to=message.sender)


class Exp3Twin(Twin):
    """The paper's figure 3. With one agent and a reach of 0, that is Exp3 on losses."""

    knows = ("delays",)
    estimates = None

    def start(self):
        self.chances, self.heard = np.full(self.context.n_arms, 1 / self.context.n_arms), {}

    def choose(self, seen):
        if notes := self.heard.get(self.slot - 1 - self.reach):
            losses = np.zeros(len(self.chances))
            for arm, (loss, *_) in notes:
                losses[arm] = loss / (1 - math.prod(1 - other[1 + arm] for _, other in notes))
            if self.estimates is not None:
                self.estimates.append(losses)
            rate = self.gamma / (len(losses) * math.e * (self.reach + 1))
            weights = self.chances * np.exp(-rate * losses)
            self.chances = weights / weights.sum()
        return self.chances.cumsum().searchsorted(uniform(self.luck, 0), side="right")

    def after_pull(self, seen):
        arm, note = seen["last_arm"][0], [1 - seen["last_reward"][0], *self.chances]
        self.heard.setdefault(self.slot, []).append((arm, note))
        near = np.flatnonzero(self.context.delays[self.context.index] <= self.reach)
        self.context.send(arm=arm, values=note, to=near[near != self.context.index])

    def on_message(self, message, seen):
        self.heard.setdefault(message.sent_slot, []).append((message.arm, message.values))


class CAUCBTwin(Twin):
    def choose(self, seen):
        if uniform(self.luck, 0) < 0.1 and self.slot > 1:
            return seen["last_arm"][0]
        with np.errstate(all="ignore"):
            bounds = seen["means"] + np.sqrt(1.5 * math.log(self.slot) / seen["counts"])
        bounds[seen["counts"] == 0] = np.inf
        bounds[seen["features"][:, 0] == 0] = -np.inf
        first, *tied = np.flatnonzero(bounds == bounds.max())
        for number, arm in enumerate(tied, 1):  # as `best_arm` draws among unseen arms
            first = arm if below(self.luck, number, number + 1) == 0 else first
        return first


class GossipTwin(Twin):
    """The paper's algorithm 1, in its symbols."""

    knows = ("links",)

    def start(self):
        self.theta, self.x, self.n_tilde, self.heard = np.zeros((4, self.context.n_arms))

    def choose(self, seen):
        n, n_agents, t = seen["counts"], self.context.n_agents, self.slot - self.context.n_arms
        self.partners = []
        if t < 1:
            return self.slot - 1
        self.theta, self.x = self.theta + (seen["means"] - self.x), seen["means"]
        self.n_tilde, self.heard = self.heard, np.maximum(self.heard, n)
        self.context.send(0, values=self.n_tilde, to=self.context.neighbours)
        end = int(uniform(self.luck, 0) * self.context.links.sum())
        self.partners = self.context.neighbours[end : end + 1]
        if len(lagging := np.flatnonzero(n < self.n_tilde - n_agents)):
            return lagging[below(self.luck, 1, len(lagging))]
        return np.argmax(self.theta + np.sqrt(self.alpha / 2 * n_agents * math.log(t) / n))

    def after_pull(self, seen):
        for partner in self.partners:
            self.context.send(1, values=self.theta, to=partner)

    def on_message(self, message, seen):
        if message.kind == 0:
            self.heard = np.maximum(self.heard, message.values)
            return
        self.theta = (self.theta + message.values) / 2 if message.kind == 1 else message.values
        if message.kind == 1:
            self.context.send(2, values=self.theta, to=message.sender)


def twin(cls, **parameters):
    return type(cls.__name__, (cls,), parameters)


CROWD = Problem(
    n_arms=5,
    arms_per_agent=5,
    n_agents=3,
    horizon=300,
    payoff="collisions",
    reward_distribution="beta",
)
VECTORS = Problem(
    n_arms=4,
    arms_per_agent=4,
    periods=[1, 1, 2, 5],
    servers=[0],
    horizon=150,
    payoff=Linear(3),
    reward_distribution="gaussian",
)
MARKET = CROWD.replace(means_spread=0.3, means=[0.5] * 5, payoff=Matching(is_public=True))
VILLAGE = MARKET.replace(payoff=None, personal=0, network="line", link_delay=0)
TABLE = RewardTable(np.random.default_rng(0).random((200, 3)) ** [0.5, 1, 2])
HOSTILE = Problem(n_arms=3, arms_per_agent=3, n_agents=6, horizon=200, network="ring", payoff=TABLE)


@pytest.mark.parametrize(
    ("policy", "plain", "problem"),
    [
        (RhoRand(), twin(RhoRandTwin, kl=False), CROWD),
        (RhoRand(kl=True), twin(RhoRandTwin, kl=True), CROWD.replace(periods=[1, 2, 3])),
        (MCTopM(), twin(MCTopMTwin, kl=False), CROWD.replace(periods=[1, 2, 3])),
        (MCTopM(kl=True), twin(MCTopMTwin, kl=True), CROWD),
        (MCTopM(paper_order=True), twin(MCTopMTwin, kl=False, paper_order=True), CROWD),
        (
            MusicalChairs(80),
            twin(ChairsTwin, exploration_slots=80),
            CROWD.replace(payoff={"feedback": "flag"}),
        ),
        (CAUCB(), CAUCBTwin, MARKET),
        (GossipUCB(), twin(GossipTwin, alpha=4), VILLAGE),
        (GossipUCB(0.05), twin(GossipTwin, alpha=0.05), VILLAGE.replace(uptime=0.4)),
        (LinUCB(), LinearTwin, VECTORS),
        (FedLinUCB(), twin(LinearTwin, alpha=1), VECTORS),
        (FedLinUCB(alpha=0.2), twin(LinearTwin, alpha=0.2), VECTORS.replace(delay=4)),
        (Exp3Coop(2, 1), twin(Exp3Twin, reach=2, gamma=1), HOSTILE),
        (Exp3Coop(0, 0.5), twin(Exp3Twin, reach=0, gamma=0.5), HOSTILE.replace(n_agents=1)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_compiled_rival_plays_as_its_plain_twin(policy, plain, problem):
    result = evaluate(policy, problem, runs=3)
    assert_same_runs(result, evaluate(plain, problem, runs=3))
    assert play(policy, problem, int(result.seeds[0]))[0].regret == result.regret[0]


def problem_of(study, case, **settings):
    points = make_plan(Study.load(study)).points
    return next(own.problem for own in points if own.values["case"] == case).replace(**settings)


def assert_meets(values, mean, error):
    """Within four combined standard errors."""
    assert abs(np.mean(values) - mean) <= 4 * math.hypot(standard_error(values), error)


# Besson's thesis (2019): the mean and the standard deviation of 1,000 runs, for 3, 6 and 9 agents.
@pytest.mark.parametrize(
    ("policy", "feedback", "published"),
    [
        (COUCB(alpha=4), "blind", [(1_263, 157), (3_694, 387), (12_420, 404)]),
        ("kl-ucb", "blind", [(243, 31), (743, 113), (3_005, 492)]),
        (RhoRand(), "sensing", [(1_455, 208), (4_775, 463), (11_794, 1_083)]),
        (RhoRand(kl=True), "sensing", [(394, 96), (2_385, 412), (7_057, 1_053)]),
        (MCTopM(), "sensing", [(980, 76), (1_466, 132), (43, 13)]),
        (MCTopM(kl=True), "sensing", [(248, 40), (410, 54), (42, 10)]),
    ],
    ids=str,
)
def test_collisions_meet_the_published_table(policy, feedback, published):
    for n_agents, (mean, deviation) in zip((3, 6, 9), published, strict=True):
        problem = problem_of("collisions", f"{n_agents}-agents", payoff={"feedback": feedback})
        assert_meets(evaluate(policy, problem, runs=20).regret, mean, deviation / 1000**0.5)


@compiled_policy
class TiesByArmNumber(MCTopM):
    def start(self, context, state):
        state.luck = np.arange(context.n_arms, dtype=float)
        state.order = np.argsort(-state.luck)


collide = compiled_helper(Collisions.pay)


@compiled_payoff
class OneDrawForEachArm(Collisions):
    random_regret = Collisions.random_regret

    def pay(self, world, state):
        collide(self, world, state)
        for agent in world.deciders:
            for earlier in range(agent):
                if world.arms[earlier] == world.arms[agent]:
                    world.observed[agent] = world.observed[earlier]


@pytest.mark.parametrize(("n_agents", "mean", "deviation"), [(3, 980, 76), (6, 1_466, 132)])
def test_mc_top_m_meets_the_thesis_closely_with_smpybandits_habits(n_agents, mean, deviation):
    problem = problem_of("collisions", f"{n_agents}-agents", payoff=OneDrawForEachArm())
    regrets = evaluate(TiesByArmNumber, problem, runs=500, workers=1).regret
    assert_meets(regrets, mean, deviation / 1000**0.5)


def test_gossip_finds_the_arm_that_is_best_on_average_and_nobodys_own():
    result = evaluate(GossipUCB(0.1), problem_of("gossip", "line-tenth"), runs=20)
    assert (result.pulls.argmax(axis=1) == 4).all()


def test_ca_ucb_settles_on_the_stable_matching():
    result = evaluate("ca-ucb", problem_of("matching", "one-order"), runs=20)
    first_half = result.regret_curve[:, len(result.slots) // 2].mean()
    assert result.regret.mean() - first_half < first_half / 3


def test_musical_chairs_loses_nothing_once_all_are_seated():
    result = evaluate("musical-chairs", problem_of("collisions", "3-agents"), runs=50)
    assert np.median(result.regret - result.regret_curve[:, 70]) == 0


# An independent simulation's 1,000 runs: the regret with its standard error, and the messages.
@pytest.mark.parametrize(
    ("personal", "regret", "error", "messages"),
    [
        (0, 23_235, 210, 99.5),
        (0.2, 14_818, 87, 65.3),
        (0.5, 32_595, 185, 63.9),
        (0.9, 16_712, 89, 62.8),
        (1, 7_345, 26, 53.5),
    ],
)
def test_pf_ucb_meets_an_independent_simulation(personal, regret, error, messages):
    result = evaluate("pf-ucb", problem_of("federated", f"personal {personal}"), runs=8)
    assert_meets(result.regret, regret, error)
    assert abs(result.messages.mean() - messages) <= 8  # one phase


def test_pf_ucbs_first_phase_worked_out_by_hand():
    """With M = 2, a = 1/2 and T = 100, f is 9.2: each arm is pulled 5 times, and then 10."""
    problem = Problem(means=[None, [1, 0], [1, 0]], servers=[0], personal=0.5, arms_per_agent=2)
    traced = trace("pf-ucb", problem, horizon=100, delay=3)
    assert traced.messages["sent_slot"].tolist() == [30, 30, 33, 33]
    assert traced.stats.pulls[1:].tolist() == [[85, 15]] * 2


def test_linear_rivals_meet_the_authors_runs():
    alone = evaluate("lin-ucb", problem_of("linear", "one-learner"), runs=10)
    team = evaluate("fed-lin-ucb", problem_of("linear", "15-agents"), runs=10)
    assert_meets(alone.regret, 60.0, 9.9 / 20**0.5)
    assert_meets(team.regret, 92.2, 10.1 / 20**0.5)
    assert team.messages.mean() == pytest.approx(393, rel=0.02)  # an independent simulation's


def test_exp3_coops_estimates_are_unbiased():
    estimates, losses = [], [0.2, 0.5, 0.9]
    problem = HOSTILE.replace(payoff=RewardTable([1 - np.array(losses)] * 200))
    evaluate(twin(Exp3Twin, reach=1, gamma=0.2, estimates=estimates), problem, runs=10)
    assert np.mean(estimates, axis=0) == pytest.approx(losses, rel=0.05)


def test_exp3_coop_stays_under_its_bound_and_gains_from_a_denser_graph():
    regrets = []
    for network, reach, n_independent in (("ring", 0, 10), ("ring", 1, 5), ("complete", 1, 1)):
        problem = scenario("shifting-rewards", n_agents=10, network=network)
        regrets.append(evaluate(Exp3Coop(reach), problem, runs=10).regret.mean() / 10)
        a = 10 * math.e * (reach + 1) * math.log(10)
        b = 10_000 * (n_independent / (2 * (1 - 1 / math.e) * (reach + 1) * 10) + 0.3 / math.e)
        assert regrets[-1] <= 2 * reach + 2 * math.sqrt(a * b)
    assert regrets[0] > regrets[2] and regrets[1] > regrets[2]


def test_elimination_is_seldom_wrong_and_m_agents_answer_m_times_sooner():
    one, many = (
        evaluate("multi-round-elimination", problem_of("identification", case), runs=100)
        for case in ("1-agent", "16-agents")
    )
    assert max(one.wrong.mean(), many.wrong.mean()) <= 0.05 and (many.answers >= 0).all()
    assert one.last_answer_slot.mean() / many.last_answer_slot.mean() == pytest.approx(16, rel=0.2)


def test_eliminations_first_round_worked_out_by_hand():
    """Each of 2 agents pulls each arm ⌈4·ln(160)⌉ = 21 times. The slow one ends in slot 126."""
    problem = Problem(means=[0, 1], arms_per_agent=2, periods=[1, 3], delay=5, horizon=200)
    result = evaluate("multi-round-elimination", problem, runs=1)
    assert (result.answers.tolist(), result.answer_slots.tolist()) == ([[1, 1]], [[131, 126]])
    assert (result.messages, result.pulls[0, 0]) == ([2], 42)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        (
            "pf-ucb",
            Problem(
                n_arms=3,
                arms_per_agent=3,
                periods=[1, 1, 2, 3],
                servers=[1],
                means_spread=0.3,
                personal=0.3,
            ),
        ),
        ("multi-round-elimination", Problem(n_arms=3, arms_per_agent=3, periods=[1, 2, 3])),
    ],
)
def test_a_rival_with_plans_plays_alike_in_a_users_loop(name, problem):
    problem = problem.replace(horizon=1_500, delay=3, jitter=3)
    result = evaluate(name, problem, runs=1)
    assert play(name, problem, int(result.seeds[0]))[0].regret == result.regret[0]


@pytest.mark.parametrize(
    ("name", "problem", "reason"),
    [
        ("rho-rand", Problem(), "payoff collisions"),
        ("mc-top-m", CROWD.replace(payoff={"feedback": "flag"}), "feedback sensing"),
        ("mc-top-m", CROWD.replace(n_agents=6), "an arm for each"),
        ("musical-chairs", CROWD.replace(periods=2), "every slot"),
        ("pf-ucb", Problem(), "one server"),
        ("lin-ucb", Problem(), "features"),
        ("fed-lin-ucb", VECTORS.replace(loss=0.1), "every message arrives"),
        ("exp3-coop", CROWD, "no payoff"),
        ("multi-round-elimination", Problem(), "every arm"),
        (["exp3-coop"] * 5 + ["random"], HOSTILE, "notes that Random does not send"),
    ],
)
def test_a_rival_refuses_what_its_source_does_not_cover(name, problem, reason):
    with pytest.raises(ValueError, match=reason):
        evaluate(name, problem)
