"""The model as docs/model.md tells it, slowly: whole histories, and one record for each message.

It shares no rule with the engine. It takes from the package only what a seed draws for the instance
and the keys of the random streams.
"""

import math
from fractions import Fraction

import networkx as nx

from fccma2b_env.problem.seeds import Stream, keys

WORD = 2**64


def splitmix(key, slot, number=0):
    z = (key + slot * 0x9E3779B97F4A7C15 + number * 0xD1B54A32D192ED03) % WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def pair_delays(settings, n):
    network = settings.get("network")
    if network is None:
        delay = settings.get("delay", 0)
        return delay if isinstance(delay, list) else [[delay] * n for _ in range(n)]
    if isinstance(network, str):
        shapes = {"ring": nx.cycle_graph, "line": nx.path_graph, "complete": nx.complete_graph}
        network = nx.star_graph(n - 1) if network == "star" else shapes[network](n)
    default = settings.get("link_delay", 1)
    lengths = dict(nx.shortest_path_length(network, weight=lambda u, v, e: e.get("delay", default)))
    return [[lengths[j].get(k, math.inf) for k in range(n)] for j in range(n)]


class Naive:
    def __init__(self, settings, instance):
        self.get, self.seed = settings.get, instance.seed
        self.means, self.local = instance.means.tolist(), instance.local_arms
        self.agents = range(len(self.local))
        self.delays = pair_delays(settings, len(self.local))
        if settings.get("delay_spread"):
            spread, drawn = settings["delay_spread"], instance.delays.tolist()
            for j, k in self.pairs():
                assert (
                    max(0, self.delays[j][k] - spread) <= drawn[j][k] <= self.delays[j][k] + spread
                )
            self.delays = drawn
        self.slot, self.messages, self.n_lost = 1, 0, 0
        self.known = [[] for _ in self.agents]  # (sender, arm, value)
        self.unsent = {pair: [] for pair in self.pairs()}  # (arm, value)
        self.wanted = dict.fromkeys(self.pairs(), True)
        self.flying = []  # (first slot in which it is known, sender, receiver, items)
        self.told = [[] for _ in self.agents]  # (slot, arm)
        self.history = []  # (agent, arm)
        self.last = [(-1, 0, 0) for _ in self.agents]

    def pairs(self):
        return [(j, k) for j in self.agents for k in self.agents if j != k]

    def draw(self, stream, agent, slot, number=0):
        key = int(keys(self.seed, stream, agent + 1)[agent])
        return Fraction(splitmix(key, slot, number), WORD)

    def decides(self, agent):
        if self.slot > self.get("horizon"):
            return False
        if self.get("schedule"):
            return (
                self.draw(Stream.ACTIVATIONS, agent, self.slot)
                < self.get("schedule")[agent][self.slot - 1]
            )
        if self.get("rates"):
            rate = Fraction(self.get("rates")[agent]).limit_denominator(10**9)
        else:
            rate = Fraction(1, self.get("periods")[agent])
        if self.get("activation") == "random":
            return self.draw(Stream.ACTIVATIONS, agent, self.slot) < rate
        return math.floor(self.slot * rate) > math.floor((self.slot - 1) * rate)

    def reward(self, agent, arm):
        luck = self.draw(Stream.REWARDS, agent, self.slot)
        if self.get("outcomes"):
            recorded = sorted(self.get("outcomes")[arm])
            return recorded[int(luck * len(recorded))]
        return float(luck < self.means[arm])

    def step(self, actions, reward_mode):
        self.paid = [0.0 for _ in self.agents]
        for agent in [agent for agent in self.agents if self.decides(agent)]:
            arm = actions[agent]
            reward, seen = self.reward(agent, arm), arm in self.local[agent]
            self.history.append((agent, arm))
            self.last[agent] = (arm, reward if seen else 0, int(seen))
            if reward_mode == "team":
                self.paid = [paid + reward / len(self.agents) for paid in self.paid]
            elif seen or reward_mode == "earned":
                self.paid[agent] += reward
            if seen:
                self.known[agent].append((agent, arm, reward))
                self.share(agent, *self.distort(agent, arm, reward))
        if self.get("sharing") == "periodic" and self.slot % self.get("sharing_period") == 0:
            for pair in self.pairs():
                if self.unsent[pair]:
                    self.send(*pair)
        for message in [message for message in self.flying if message[0] == self.slot + 1]:
            self.flying.remove(message)
            self.receive(*message[1:])
        self.slot += 1
        return self.paid

    def distort(self, agent, arm, value):
        attack = self.get("malicious", {}).get(agent)
        if attack == "flip":
            value = 1 - value
        if attack == "random":
            value = float(self.draw(Stream.ATTACKS, agent, self.slot) < 0.5)
        if attack == "promote":
            arm, value = min(self.local[agent], key=self.means.__getitem__), 1.0
        u, v = (self.draw(Stream.NOISE, agent, self.slot, number) for number in (0, 1))
        gauss = math.sqrt(-2 * math.log(1 - u)) * math.cos(2 * math.pi * v)
        return arm, value + self.get("noise", 0) * gauss

    def share(self, agent, arm, value):
        sharing = self.get("sharing", "immediate")
        self.told[agent].append((self.slot, arm))
        times = sum(told == arm for _, told in self.told[agent])
        for peer in self.agents:
            if peer == agent or sharing == "none":
                continue
            self.unsent[agent, peer].append((arm, value))
            if sharing == "immediate":
                self.send(agent, peer)
            if sharing == "doubling" and math.log2(times).is_integer():
                self.send(agent, peer, only=arm)
            if sharing == "on-demand" and self.wanted[agent, peer]:
                self.wanted[agent, peer] = False
                self.send(agent, peer)

    def send(self, sender, receiver, only=None):
        waiting = self.unsent[sender, receiver]
        items = [item for item in waiting if only in (None, item[0])]
        self.unsent[sender, receiver] = [item for item in waiting if only not in (None, item[0])]
        self.messages += 1
        self.paid[sender] -= self.get("message_cost", 0)
        early = self.get("sharing") == "on-demand" and self.told[sender][-1][0] != self.slot
        address = (Stream.NETWORK, sender, -self.slot if early else self.slot)
        jitter = self.get("jitter", 0)
        shift = range(-jitter, jitter + 1)[
            int(self.draw(*address, 2 * receiver) * (2 * jitter + 1))
        ]
        delay = max(0, self.delays[sender][receiver] + shift)
        if self.draw(*address, 2 * receiver + 1) < self.get("loss", 0) or delay == math.inf:
            self.n_lost += 1
        elif delay == 0:
            self.receive(sender, receiver, items)
        else:
            self.flying.append((self.slot + 1 + delay, sender, receiver, items))

    def receive(self, sender, receiver, items):
        self.known[receiver] += [(sender, arm, value) for arm, value in items]
        if self.get("sharing") == "on-demand":
            if self.unsent[receiver, sender]:
                self.send(receiver, sender)
            else:
                self.wanted[receiver, sender] = True

    def statistics(self, agent, senders):
        values = [
            [
                value
                for sender, told, value in self.known[agent]
                if told == arm and sender in senders
            ]
            for arm in range(len(self.means))
        ]
        return [len(v) for v in values], [
            min(1, max(0, sum(v) / len(v))) if v else 0 for v in values
        ]

    def observation(self, agent):
        counts, means = self.statistics(agent, self.agents)
        by_sender = [self.statistics(agent, [sender]) for sender in self.agents]
        arm, reward, seen = self.last[agent]
        return {
            "counts": counts,
            "means": means,
            "local": [arm in self.local[agent] for arm in range(len(self.means))],
            "active": [self.decides(agent)],
            "slot": [self.slot],
            "last_arm": [arm],
            "last_reward": [reward],
            "last_observed": [seen],
            "sender_counts": [counts for counts, _ in by_sender],
            "sender_means": [means for _, means in by_sender],
        }

    def agent_regret(self):
        best = max(self.means)
        return [
            sum(best - self.means[arm] for who, arm in self.history if who == agent)
            for agent in self.agents
        ]
