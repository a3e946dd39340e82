"""The baselines that follow a protocol, each beside a plain twin with its observations."""

import math

import numpy as np
import pytest
from test_formulas import allowed, best, bound_by_bisection, kl

import fccma2b_env
from baselines import (
    AAEAAE,
    AAEKL,
    AAELCB,
    COUCB,
    GLRKLUCB,
    IMED,
    KLUCB,
    SWKLUCB,
    LocalFirst,
    RobustAAE,
    SoloUCB,
)
from fccma2b_env.jit.states import state_in

HARD = fccma2b_env.Problem(
    means=[0.8, 0.3, 0.6, 0.5, 0.1],
    local_arms=[[1, 2, 4], [0, 3], [0, 1, 2], [0, 2, 3, 4]],
    periods=[2, 1, 1, 3],
    delay=4,
    noise=0.2,
    horizon=500,
    reward_distribution="beta",
)


def decisions_of_agent_0(policy, problem):
    """Each one's observation and arm, and the agent."""
    env = fccma2b_env.parallel_env(problem, observation_mode="dict", by_sender=True)
    observations, infos = env.reset(seed=1)
    agents = fccma2b_env.make_agents(policy, env)
    while env.agents:
        actions = {a: agents[a].act(observations[a]) for a in env.agents if infos[a]["active"]}
        if "agent_0" in actions:
            yield observations["agent_0"], actions["agent_0"], agents["agent_0"]
        observations, _, _, _, infos = env.step(actions)


def kl_bounds(counts, sums, levels):
    means = (sums / np.maximum(counts, 1)).clip(0, 1)
    return [bound_by_bisection(*arm, 1) for arm in zip(means, counts, levels, strict=True)]


def near_best(scores):
    """The search for a KL bound stops within a millionth."""
    return set(np.flatnonzero(scores >= np.max(scores) - 1e-6))


@pytest.mark.parametrize(
    "policy", [AAELCB(0.3), AAEAAE(0.3), COUCB(0.3), KLUCB(), AAEKL(), IMED()], ids=str
)
def test_a_rule_without_memory(policy):
    for seen, arm, _ in decisions_of_agent_0(policy, HARD):
        case = seen["counts"], seen["means"], seen["local"] > 0, seen["slot"][0]
        assert arm in allowed(policy, *case)


def test_solo_ucb_reads_only_its_own_observations():
    for seen, arm, _ in decisions_of_agent_0(SoloUCB(alpha=0.5), HARD):
        with np.errstate(divide="ignore"):
            widths = np.sqrt(0.5 * math.log(seen["slot"][0]) / (2 * seen["sender_counts"][0]))
        assert arm in best(seen["sender_means"][0] + widths, seen["local"] > 0)


def test_robust_aae_trims_the_bounds_of_the_senders():
    problem, external = HARD.replace(malicious={1: "flip"}, means=[0.9, 0.2, 0.3, 0.5, 0.1]), 0
    for seen, arm, _ in decisions_of_agent_0(RobustAAE(alpha=0.05, liars=1), problem):
        counts, means = seen["sender_counts"], seen["sender_means"]
        with np.errstate(divide="ignore"):
            widths = np.sqrt(0.05 * math.log(seen["slot"][0]) / (2 * counts))
        lower, upper = np.sort(means - widths, axis=0)[-2], np.sort(means + widths, axis=0)[1]
        candidates = (upper >= lower.max()) & (seen["local"] > 0)
        assert arm in (best(-counts[0], candidates) if candidates.any() else best(lower))
        external += not candidates.any()
    assert external > 0


@pytest.mark.parametrize(
    "problem",
    [
        HARD.replace(horizon=3000),
        # These arms are still open when the decisions run out.
        HARD.replace(means=[0.52, 0.5, 0.51, 0.5, 0.49], reward_distribution="bernoulli"),
    ],
)
def test_local_first_follows_its_three_steps(problem):
    spared, coin = 0, 0.25
    for seen, arm, _ in decisions_of_agent_0(LocalFirst(), problem):
        counts, means, reward = seen["counts"], seen["means"], seen["last_reward"][0]
        if seen["last_observed"][0]:
            spared += reward * (1 - reward)
            coin += means[seen["last_arm"][0]] * (1 - means[seen["last_arm"][0]])
        dispersion = max(0.02, 1 - spared / coin)
        estimates = (counts * means + dispersion / 2) / (counts + dispersion)
        left, options = (problem.horizon + 1 - seen["slot"][0]) * 4 / 5, set()
        for leader in best(estimates):
            budget, top = min(left, counts[leader] + 10), estimates[leader]
            with np.errstate(divide="ignore"):
                needed = 0.6 * np.log(budget / counts) + 0.4 * max(0, math.log(budget / 3000))
            is_open = (means < top) * counts * kl(means, top) / dispersion < needed
            is_open &= (seen["local"] > 0) & (np.arange(5) != leader)
            options |= best(estimates, is_open) if is_open.any() else {leader}
        assert arm in options


def test_the_window_holds_what_landed_in_its_slots():
    problem = HARD.replace(changes={250: [0.2, 0.9, 0.6, 0.5, 0.1]})
    window, past = int(2 * math.sqrt(500 * math.log(500) / 4)), {-500: np.zeros((2, 5))}
    for seen, arm, agent in decisions_of_agent_0(SWKLUCB(), problem):
        slot = seen["slot"][0]
        past[slot] = np.array([seen["counts"], seen["counts"] * seen["means"]])
        recent = past[slot] - past[max(t for t in past if t <= slot - window)]
        assert (state_in(SWKLUCB.State, agent._view._state).counts == recent[0]).all()
        assert arm in near_best(kl_bounds(*recent, [math.log(min(slot, window))] * 5))


class PlainGLR:
    def __init__(self, problem):
        self.n_arms, scale = problem.n_arms, 4 * problem.n_arms
        self.old, self.since = np.zeros((2, 2, self.n_arms))
        self.restarts, self.n_decisions = np.zeros(self.n_arms, int), 0
        self.splits, self.n_thinned = [[] for _ in range(self.n_arms)], 0
        self.delta = (scale * problem.horizon) ** -0.5
        share = 0.05 * math.sqrt(scale * math.log(1 + problem.horizon) / problem.horizon)
        self.cycle = int(self.n_arms / share)

    def has_changed(self, arm):
        def mean(count, total):
            return np.clip(total / count, 1e-9, 1 - 1e-9)

        first, whole = np.reshape(self.splits[arm], (-1, 2)).T, self.since[:, arm]
        parts = first, whole[:, None] - first
        evidence = sum(part[0] * kl(mean(*part), mean(*whole)) for part in parts)
        return (evidence >= math.log(3 * whole[0] ** 1.5 / self.delta)).any()

    def allowed(self, seen):
        slot, before = seen["slot"][0], self.since[0]
        totals = np.array([seen["counts"], seen["counts"] * seen["means"]])
        self.since = totals - self.old
        for arm in np.flatnonzero(self.since[0] // 10 > before // 10):
            splits = self.splits[arm]
            if self.has_changed(arm):
                self.old[:, arm], self.since[:, arm] = totals[:, arm], 0
                self.restarts[arm], self.splits[arm] = slot - 1, []
                continue
            if len(splits) == 512:
                splits[:256] = splits[:256:2]
                self.n_thinned += 1
            splits.append(self.since[:, arm].copy())
        self.n_decisions += 1
        forced = self.n_decisions % self.cycle - 1
        if 0 <= forced < self.n_arms and seen["local"][forced]:
            return {forced}
        levels = np.log(slot - self.restarts)
        return near_best(kl_bounds(*self.since, levels + 3 * np.log(np.maximum(1, levels))))


@pytest.mark.parametrize(
    ("problem", "thins"),
    [
        (HARD.replace(changes={250: [0.1, 0.3, 0.6, 0.5, 0.1]}), False),
        # The change lies before the slot in which the splits are thinned, and is found after it.
        (
            fccma2b_env.Problem(
                means=[0.9, 0.2], changes={490: [0.85, 0.2]}, arms_per_agent=2, horizon=700
            ),
            True,
        ),
    ],
)
def test_glr_restarts_when_its_test_says(problem, thins):
    twin = PlainGLR(problem)
    for seen, arm, agent in decisions_of_agent_0(GLRKLUCB(), problem):
        assert arm in twin.allowed(seen)
        assert (state_in(GLRKLUCB.State, agent._view._state).restart == twin.restarts).all()
    assert twin.restarts.any() and bool(twin.n_thinned) == thins
