"""The published cooperative rules in plain NumPy, without the engine.

Each twin follows a traced episode. It asserts that every pull is one that its rule allows, and
lists the messages that the rule sends, as (slot, sender, receiver).
"""

import math
from collections import defaultdict, deque

import numpy as np
from naive import normal
from numpy.polynomial import chebyshev
from scipy import special

from fccma2b_env.problem.seeds import Stream


def bounds(table, radius):
    counts, sums = table
    with np.errstate(all="ignore"):
        found = sums / counts + np.outer([-1, 1], radius / np.sqrt(counts))
    return np.where(counts > 0, found, [[-np.inf], [np.inf]])


def assert_among_best(arm, scores):
    assert scores[arm] >= np.max(scores) - 1e-9


def add(table, arm, reward):
    table[:, arm] += 1, reward


class Twin:
    """Plays all agents of a rule, in the order within a slot that docs/policies.md gives."""

    def __init__(self, traced, policy):
        self.traced, self.policy, self.instance = traced, policy, traced.instance
        self.local, self.links = self.instance.local, self.instance.problem.links
        self.n_agents, self.n_arms = self.local.shape
        self.sent, self.inbox, self.flying = [], deque(), defaultdict(list)

    def send(self, sender, receivers, content):
        for receiver in receivers:
            self.sent.append((self.slot, sender, receiver))
            delay = int(self.instance.delays[sender, receiver])
            place = self.flying[self.slot + delay] if delay else self.inbox
            place.append((self.slot, sender, receiver, content))

    def others(self, agent):
        return [peer for peer in range(self.n_agents) if peer != agent]

    def land(self):
        while self.inbox:
            self.on_message(*self.inbox.popleft()[1:])

    def follow(self):
        pulls = defaultdict(list)
        for row in self.traced.decisions.itertuples():
            pulls[row.slot].append(row)
        for slot in range(1, self.instance.problem.horizon + 1):
            self.slot = slot
            for pull in pulls[self.slot]:
                self.choose(pull.agent, pull.arm)
            for pull in pulls[self.slot]:
                self.after_pull(pull.agent, pull.arm, pull.reward)
                self.land()
            for flight in sorted(self.flying.pop(self.slot, []), key=lambda flight: flight[:2]):
                self.inbox.append(flight)
                self.land()
        return self.sent


class ODC(Twin):
    """A share is what its sender has told of its own observations so far, with their noise."""

    def __init__(self, traced, policy, eliminates):
        super().__init__(traced, policy)
        self.eliminates, pairs = eliminates, (self.n_agents, self.n_agents)
        self.known = np.zeros((*pairs, 2, self.n_arms))  # [agent, sender]
        self.told = np.zeros((self.n_agents, 2, self.n_arms))
        self.flags, self.n_unsent, self.n_sent = np.ones(pairs, bool), *np.zeros((2, *pairs))
        self.survivors, self.n_decisions = self.local.copy(), np.zeros(self.n_agents)
        self.dropped_by = np.zeros((*pairs, self.n_arms), bool)
        self.is_settled, self.notes = np.zeros(pairs, bool), defaultdict(list)

    def holds_the_same(self, agent, peer):
        return (self.local[agent] == self.local[peer]).all()

    def holders(self, agent, arm):
        return [peer for peer in self.others(agent) if self.local[peer, arm]]

    def drop(self, agent, arm):
        """Whether it did. The notes that follow wait in `notes`."""
        if not self.survivors[agent, arm] or self.survivors[agent].sum() == 1:
            return False
        self.survivors[agent, arm] = False
        if self.survivors[agent].sum() == 1:
            holders = self.holders(agent, self.survivors[agent].argmax())
            unlike = [peer for peer in holders if not self.holds_the_same(agent, peer)]
            self.notes[agent].append((unlike, "settled"))
        return True

    def send_notes(self, agent):
        for receivers, content in self.notes.pop(agent, []):
            self.send(agent, receivers, content)

    def choose(self, agent, arm):
        counts, sums = self.known[agent].sum(axis=0)
        radius = math.sqrt(self.policy.alpha * math.log(max(1, self.n_decisions[agent])) / 2)
        self.n_decisions[agent] += 1
        lower, upper = np.where(
            self.local[agent], bounds((counts, sums.clip(0, counts)), radius), -np.inf
        )
        if self.eliminates and radius > 0:
            for worse in np.flatnonzero(upper < lower.max()):
                if self.drop(agent, worse):
                    self.notes[agent].append((self.holders(agent, worse), int(worse)))
        least_observed = np.where(self.survivors[agent], -counts, -np.inf)
        assert_among_best(arm, least_observed if self.eliminates else upper)

    def needs_nothing(self, agent, peer):
        both, dropped = self.local[agent] & self.local[peer], self.dropped_by[agent, peer]
        has_one_left = self.local[peer].sum() - dropped.sum() <= 1
        is_done = self.is_settled[agent, peer] or has_one_left or dropped[both].all()
        return is_done or self.holds_the_same(agent, peer)

    def send_if_reached(self, sender, peer):
        threshold = 2 ** self.n_sent[sender, peer] if self.policy.doubling else 1
        if self.n_unsent[sender, peer] < threshold:
            return False
        self.send(sender, [peer], self.told[sender].copy())
        self.n_unsent[sender, peer] = 0
        self.n_sent[sender, peer] += 1
        return True

    def after_pull(self, agent, arm, reward):
        self.send_notes(agent)
        add(self.known[agent, agent], arm, reward)
        noise = normal(self.instance.seed, Stream.NOISE, agent, self.slot)
        add(self.told[agent], arm, reward + self.instance.problem.noise * noise)
        is_settled = self.eliminates and self.survivors[agent].sum() == 1
        for peer in self.holders(agent, arm):
            if not (is_settled and self.needs_nothing(agent, peer)):
                self.n_unsent[agent, peer] += 1
                if self.flags[agent, peer] and self.send_if_reached(agent, peer):
                    self.flags[agent, peer] = not self.policy.on_demand

    def on_message(self, sender, receiver, content):
        if isinstance(content, str):
            self.is_settled[receiver, sender] = True
        elif isinstance(content, int):
            self.dropped_by[receiver, sender, content] = True
            if self.holds_the_same(receiver, sender):
                self.drop(receiver, content)
                self.send_notes(receiver)
        else:
            self.known[receiver, sender] = content
            if self.policy.on_demand and not self.send_if_reached(receiver, sender):
                self.flags[receiver, sender] = True


class TCOM(Twin):
    def __init__(self, traced, policy):
        super().__init__(traced, policy)
        self.public, self.own, self.told = np.zeros((3, self.n_agents, 2, self.n_arms))
        self.is_worth_sharing = np.zeros(self.n_agents, bool)

    def choose(self, agent, arm):
        level = math.log(self.slot)
        assert arm == bounds(self.public[agent], math.sqrt(self.policy.alpha * level))[1].argmax()
        lower, upper = bounds(self.public[agent], self.policy.a * math.sqrt(level))
        self.is_worth_sharing[agent] = (np.delete(upper, arm) > lower[arm]).any()

    def after_pull(self, agent, arm, reward):
        own, told = self.own[agent], self.told[agent]
        if self.is_worth_sharing[agent]:
            add(own, arm, reward)
            if own[0, arm] >= math.ceil(self.policy.b * told[0, arm]):
                news = arm, own[:, arm] - told[:, arm]
                told[:, arm] = own[:, arm]
                self.on_message(agent, agent, news)
                self.send(agent, self.others(agent), news)

    def on_message(self, sender, receiver, news):
        self.public[receiver, :, news[0]] += news[1]


class DPE2(Twin):
    def __init__(self, traced, policy):
        super().__init__(traced, policy)
        self.table, self.to_pull = np.zeros((2, self.n_arms)), [0]
        self.newest = [(0, 0)] * self.n_agents  # a version, and its arm

    def choose(self, agent, arm):
        assert arm == (self.to_pull.pop(0) if agent == 0 else self.newest[agent][1])

    def after_pull(self, agent, arm, reward):
        if agent > 0:
            return
        add(self.table, arm, reward)
        if self.to_pull:
            return
        counts, means = self.table[0], self.table[1] / np.maximum(self.table[0], 1)
        version, announced = self.newest[0]
        if means.max() > means[announced]:
            announced = means.argmax()
            self.newest[0] = version + 1, announced
            self.send(0, np.flatnonzero(self.links[0]), self.newest[0])
        top = means[announced]
        level = math.log(self.slot) + 4 * math.log(max(1, math.log(self.slot)))
        divergences = special.rel_entr(means, top) + special.rel_entr(1 - means, 1 - top)
        reaches = (counts == 0) | (counts * divergences < self.policy.alpha * level)
        self.to_pull = [announced, *np.flatnonzero(reaches)]

    def on_message(self, sender, receiver, announcement):
        if announcement[0] > self.newest[receiver][0]:
            self.newest[receiver] = announcement
            unreached = np.flatnonzero(self.links[receiver] & ~self.links[sender])
            self.send(receiver, unreached[unreached != sender], announcement)


class GosInE(Twin):
    """Whom an agent asks is random, and so is a favourite among equals. The trace gives both."""

    def __init__(self, traced, policy, blocks):
        super().__init__(traced, policy)
        size, agents = math.ceil(self.n_arms / self.n_agents), np.arange(self.n_agents)
        self.blocks, self.phases = blocks, np.ones(self.n_agents, int)
        self.held = (agents[:, None] * size + np.arange(size + 2)) % self.n_arms
        self.tables = np.zeros((self.n_agents, 2, self.n_arms))
        self.plays, self.last_plays = np.zeros((2, self.n_agents, self.n_arms))
        self.ended, self.asked, self.advice = set(), {}, {}
        self.blocked_through = np.zeros((self.n_agents, self.n_agents))
        self.unsure = np.zeros((self.n_agents, self.n_agents), bool)
        notes = list(traced.messages.itertuples())
        self.asks = {(m.sent_slot, m.sender): m.receiver for m in notes if m.kind == 0}
        self.answers = {(m.sent_slot, m.sender, m.receiver): m.arm for m in notes if m.kind == 1}

    def choose(self, agent, arm):
        held, plays = self.held[agent], self.plays[agent]
        upper = bounds(self.tables[agent], math.sqrt(self.policy.alpha * math.log(self.slot)))[1]
        assert arm in held and upper[arm] >= upper[held].max() - 1e-9
        plays[arm] += 1
        if self.slot >= self.phases[agent] ** self.policy.phase_power:
            if plays[held[-2]] < plays[held[-1]]:
                held[-2:] = held[:-3:-1].copy()
            self.last_plays[agent], plays[:] = plays, 0
            self.ended.add(agent)

    def after_pull(self, agent, arm, reward):
        add(self.tables[agent], arm, reward)
        if agent not in self.ended:
            return
        self.ended.remove(agent)
        phase, plays = self.phases[agent], self.last_plays[agent]
        self.phases[agent] += 1
        if self.blocks and agent in self.advice:
            if plays[self.advice.pop(agent)] < plays.max():
                self.blocked_through[agent, self.asked[agent]] = phase**2
            elif (plays == plays.max()).sum() > 1:
                self.unsure[agent, self.asked[agent]] = True
        trusted = self.links[agent] & (self.blocked_through[agent] < phase)
        if (self.slot, agent) in self.asks:
            self.asked[agent] = self.asks[self.slot, agent]
            assert trusted[self.asked[agent]]
            self.send(agent, [self.asked[agent]], None)
        else:
            assert not (trusted & ~self.unsure[agent]).any()

    def on_message(self, sender, receiver, advice):
        if advice is None:
            favourite = self.answers[self.slot, receiver, sender]
            assert_among_best(favourite, self.last_plays[receiver])
            self.send(receiver, [sender], favourite)
        else:
            self.advice[receiver] = advice
            if advice not in self.held[receiver]:
                self.held[receiver, -1] = advice


def ring_mixing(n_agents, epsilon):
    """The stage's length C, and T_C(P/λ) / T_C(1/λ) for weights of 1/3."""
    gossip = sum(np.roll(np.eye(n_agents), shift, axis=0) for shift in (-1, 0, 1)) / 3
    values, vectors = np.linalg.eigh(gossip)
    second = np.sort(abs(values))[-2]
    steps = math.ceil(math.log(2 * n_agents / epsilon) / math.sqrt(2 * math.log(1 / second)))
    polynomial = chebyshev.Chebyshev.basis(steps)
    return steps, vectors * (polynomial(values / second) / polynomial(1 / second)) @ vectors.T


class DDUCB(Twin):
    """On a ring. A whole stage's mixing is one matrix, so the notes' content is not needed."""

    def __init__(self, traced, policy):
        super().__init__(traced, policy)
        steps, self.mixing = ring_mixing(self.n_agents, policy.epsilon)
        self.step_slots = 1 + self.instance.problem.link_delay
        self.stage_slots, self.s = steps * self.step_slots, self.n_arms
        self.settled, self.mixed, self.own, self.working = np.zeros(
            (4, self.n_agents, 2, self.n_arms)
        )

    def choose(self, agent, arm):
        slots_mixed = self.slot - 1 - self.n_arms
        if agent == 0 and slots_mixed >= 0 and slots_mixed % self.stage_slots == 0:
            self.settled += np.tensordot(self.mixing, self.mixed, 1)
            self.mixed, self.own = self.own, np.zeros_like(self.own)
            if slots_mixed > 0:
                self.working = self.settled.copy()
                self.s = (self.slot - 1 - self.stage_slots) * self.n_agents
        variance = self.instance.problem.reward_sd**2
        radius = math.sqrt(self.policy.alpha * variance * math.log(self.s) / self.n_agents)
        assert_among_best(arm, bounds(self.working[agent], radius)[1])

    def after_pull(self, agent, arm, reward):
        add(self.own[agent], arm, reward)
        self.working[agent, :, arm] += 1 / self.n_agents, reward / self.n_agents
        slots_mixed = self.slot - 1 - self.n_arms
        if slots_mixed >= 0 and slots_mixed % self.step_slots == 0:
            self.send(agent, np.flatnonzero(self.links[agent]), None)

    def on_message(self, sender, receiver, content):
        pass
