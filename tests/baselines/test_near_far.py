"""Our recommended rule, against a plain NumPy twin and on problems with a known answer."""

import numpy as np
import plain_rules
import pytest
from naive import normal
from test_formulas import bound_by_bisection

from baselines import NearFar
from fccma2b_env import Problem, evaluate, trace
from fccma2b_env.problem.seeds import Stream

HARD = Problem(
    means=[0.8, 0.3, 0.6, 0.75, 0.1, 0.5],
    local_arms=[[1, 2, 4], [0, 3], [0, 1, 2, 5], [2, 3, 4]],
    periods=[2, 1, 1, 3],
    horizon=250,
)


class Agent:
    """One agent's memory, and the docstring's formulas on whole arrays."""

    def __init__(self, policy, problem, local):
        self.policy, self.problem, self.local = policy, problem, local
        self.sd = problem.gaussian_sd
        self.mu, self.kappa = 0.5, 2.0
        self.coin, self.spared = 0.25, 0.0
        self.excesses = [0.0]
        self.pulls, self.told, self.old_n, self.old_m, self.news = np.zeros((5, problem.n_arms))
        self.arm, self.left = None, 0

    def v(self, mean):
        return self.sd**2 + 0 * mean if self.sd else mean * (1 - mean)

    def bound(self, p, weight, level):
        if self.sd:
            return p + self.sd * np.sqrt(2 * max(level, 0) / weight)
        return bound_by_bisection(p, weight, level, 1) if level > 0 else p

    def best_arms(self, n, m, slot):
        """Those that the rule may pull, under any breaking of ties."""
        d = max(0.02, 1 - self.spared / self.coin)
        grown = n > self.old_n
        jumped = grown & (self.old_n > 0)
        jumps = ((m - self.old_m) ** 2 * self.old_n * n)[jumped] / (n - self.old_n)[jumped]
        self.excesses += [*(jumps - d * self.v(m[jumped]))]
        self.old_n[grown], self.old_m[grown], self.news[grown] = n[grown], m[grown], slot
        nu = max(0, np.mean(self.excesses)) / self.v(self.mu)
        w = n / (d + nu * (1 - self.local * self.pulls / np.maximum(1, n)))
        weights = w + self.kappa

        u = (self.kappa / weights).sum()
        omega = u**2 / (u**2 + self.policy.crowd**2)
        kappas = np.where(self.local, self.kappa, omega * self.kappa)
        p = (w * m + kappas * self.mu) / (w + kappas)

        errors = (omega + np.log(slot / np.maximum(1, self.news))) * (
            self.v(p) / (weights + 1)
        ) ** 0.5
        allowed = self.local | self.problem.external_pulls
        scores = np.where(allowed, p - ~self.local * errors, -np.inf)

        left = self.problem.n_agents * (self.problem.horizon - slot + 1) / d
        levels = self.policy.exploration * np.log(self.policy.budget * left / weights)
        bounds = np.where(self.local, [*map(self.bound, p, weights, levels)], -np.inf)
        arms = set()
        for leader in np.flatnonzero(scores >= scores.max() - 1e-9):
            indices = np.where(~self.local & (np.arange(len(p)) == leader), p, bounds)
            arms |= {*np.flatnonzero(indices >= indices.max() - 1e-7)}
        self.refit(w / weights, m)
        return arms

    def refit(self, says, m):
        v, first_say = self.v(self.mu), 1 / (1 + self.kappa)
        spread = np.sum((says * (m - self.mu)) ** 2) + (v / (self.sd or 0.5)) ** 2 / 2
        self.mu = np.average([*m, self.mu if self.sd else 0.5], weights=[*says, first_say])
        self.kappa = v * (says.sum() + 1) / spread


class NearFarTwin(plain_rules.Twin):
    def __init__(self, traced, policy):
        super().__init__(traced, policy)
        self.problem = self.instance.problem
        self.agents = [Agent(policy, self.problem, local) for local in self.local]
        self.tables = np.zeros((self.n_agents, self.n_agents, 2, self.n_arms))  # by sender
        self.told = np.zeros((self.n_agents, 2, self.n_arms))

    def statistics(self, agent):
        counts, sums = self.tables[agent].sum(axis=0)
        means = sums / np.maximum(counts, 1)
        return counts, means if self.problem.gaussian_sd else means.clip(0, 1)

    def choose(self, agent, arm):
        own = self.agents[agent]
        if own.left == 0:
            assert arm in own.best_arms(*self.statistics(agent), self.slot)
            own.arm, own.left = arm, 1 + int(self.policy.batch * own.pulls[arm])
            own.pulls[arm] += own.left
        assert arm == own.arm
        own.left -= 1

    def after_pull(self, agent, arm, reward):
        own = self.agents[agent]
        if not own.local[arm]:
            return
        plain_rules.add(self.tables[agent, agent], arm, reward)
        noise = normal(self.instance.seed, Stream.NOISE, agent, self.slot)
        plain_rules.add(self.told[agent], arm, reward + self.problem.noise * noise)
        counts, means = self.statistics(agent)
        if not own.sd:
            own.spared += reward * (1 - reward)
            own.coin += own.v(means[arm])
        unsent = own.pulls[arm] - own.told[arm]
        if own.left == 0 and unsent >= self.policy.reticence * (counts[arm] - unsent + own.kappa):
            own.told = own.pulls.copy()
            self.send(agent, self.others(agent), self.told[agent].copy())

    def on_message(self, sender, receiver, totals):
        self.tables[receiver, sender] = totals


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        (NearFar(), {}),
        (NearFar(), {"reward_distribution": "beta", "delay": 4, "noise": 0.4}),
        (NearFar(reticence=0.5, batch=0.2), {"delay": 2, "delay_spread": 2}),
        (NearFar(exploration=1, budget=0.2, crowd=2), {"reward_distribution": "gaussian"}),
        (NearFar(), {"external_pulls": False}),
    ],
    ids=str,
)
def test_it_plays_as_its_twin_pull_by_pull_and_message_by_message(policy, settings):
    traced = trace(policy, HARD, 0, **settings)
    sent = traced.messages[["sent_slot", "sender", "receiver"]].to_numpy().tolist()
    assert sent and sorted(map(tuple, sent)) == sorted(NearFarTwin(traced, policy).follow())


@pytest.mark.parametrize(
    "parameter",
    [{"exploration": 0}, {"budget": -1}, {"crowd": 0}, {"batch": -1}, {"reticence": -1}],
)
def test_a_parameter_out_of_range_is_refused_by_name(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        NearFar(**parameter)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"payoff": "collisions"}, "payoff"), ({"channel": "none"}, "channel")],
)
def test_it_refuses_what_it_does_not_cover(settings, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(NearFar, HARD, runs=1, **settings)


def test_it_follows_a_best_arm_that_only_another_agent_observes():
    problem = Problem(means=[0.9, 0.5, 0.4], local_arms=[[0], [1], [2]], horizon=2000, loss=0.5)
    result = evaluate(NearFar, problem, runs=40)
    assert np.median(result.regret - result.regret_curve[:, 100]) == 0
