"""The model as the docs tell it, slowly: whole histories, and one record for each message.

It shares no rule with the engine. It takes from the package only what a seed draws for the instance
and the keys of the random streams.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import networkx as nx

from fccma2b_env.policy import SHARED
from fccma2b_env.problem.seeds import Stream, keys, varied_position

WORD = 2**64


def splitmix(key, slot, number=0):
    z = (key + slot * 0x9E3779B97F4A7C15 + number * 0xD1B54A32D192ED03) % WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def draw(seed, stream, agent, slot, number=0):
    key = int(keys(seed, stream, agent + 1)[agent])
    return Fraction(splitmix(key, slot, number), WORD)


def normal(seed, stream, agent, slot, first=0):
    u, v = (draw(seed, stream, agent, slot, first + number) for number in (0, 1))
    return math.sqrt(-2 * math.log(1 - u)) * math.cos(2 * math.pi * v)


def graph_of(settings, n):
    network = settings.get("network", "complete")
    if isinstance(network, str):
        shapes = {"ring": nx.cycle_graph, "line": nx.path_graph, "complete": nx.complete_graph}
        return nx.star_graph(n - 1) if network == "star" else shapes[network](n)
    return network


def pair_routes(settings, n):
    """Each pair's delay, and the fewest links with which a route achieves it."""
    if "network" not in settings:
        delay = settings.get("delay", 0)
        return delay if isinstance(delay, list) else [[delay] * n] * n, [[1] * n] * n
    default = settings.get("link_delay", 1)
    if settings.get("uptime") is not None:  # a message crosses one link
        graph = graph_of(settings, n)
        return [
            [
                graph[j][k].get("delay", default) if graph.has_edge(j, k) else math.inf
                for k in range(n)
            ]
            for j in range(n)
        ], [[1] * n] * n
    costs = dict(
        nx.shortest_path_length(
            graph_of(settings, n), weight=lambda u, v, link: 1000 * link.get("delay", default) + 1
        )
    )
    delays = [
        [costs[j][k] // 1000 if k in costs[j] else math.inf for k in range(n)] for j in range(n)
    ]
    return delays, [[costs[j].get(k, 0) % 1000 for k in range(n)] for j in range(n)]


def own_means_of(settings, instance, clients):
    """By agent; None if all have the same."""
    given, spread = settings.get("means"), settings.get("means_spread")
    if given is not None and not isinstance(given[0], list):
        given = [given] * len(instance.local) if spread else None
    if not spread:
        return given
    drawn = instance.agent_means.tolist()
    for agent in clients if given else ():
        assert all(abs(a - b) <= spread for a, b in zip(drawn[agent], given[agent], strict=True))
    return drawn


class Message(NamedTuple):
    sender: int
    sent_slot: int
    kind: int
    arm: int
    values: tuple
    n_numbers: int
    items: list  # observations, as (slot, arm, value)


@dataclass
class Outcome:
    arm: int
    reward: float
    regret: float
    observed: float | None
    signal: float = 0
    is_known: bool = False  # the agent can tell what it earned
    credited: int | None = None  # the arm under which it is observed, if not its own


class Twin:
    """Of a payoff. It has the parameters of the table that names it."""

    def __init__(self, naive, **parameters):
        vars(self).update(parameters, naive=naive, arms=range(len(naive.means)))
        self.start()

    def start(self):
        pass

    def show(self, deciders):
        pass

    def redirect(self, arms):
        return arms

    def pay(self, outcomes):
        pass


class CollisionsTwin(Twin):
    def value(self, arms):
        """Of some arms by agent."""
        crowds = Counter(arms.values())
        return sum(self.naive.worths(j).get(arm, 0) for j, arm in arms.items() if crowds[arm] == 1)

    def pay(self, outcomes):
        chosen = {agent: outcome.arm for agent, outcome in outcomes.items()}
        choices = itertools.product(self.arms, repeat=len(chosen))
        best = max(self.value(dict(zip(chosen, arms, strict=True))) for arms in choices)
        for outcome in outcomes.values():
            outcome.regret = (best - self.value(chosen)) / len(chosen)
            if [*chosen.values()].count(outcome.arm) > 1:
                outcome.reward, outcome.signal = 0, self.feedback != "blind"
                outcome.is_known = outcome.signal
                if outcome.observed is not None and self.feedback != "sensing":
                    outcome.observed = {"flag": None, "blind": 0}[self.feedback]


class LinearTwin(Twin):
    def start(self):
        self.features, naive = {}, self.naive
        naive.own_means = [[0 for _ in self.arms] for _ in naive.agents]
        if not hasattr(self, "theta"):
            drawn = [normal(naive.seed, Stream.PAYOFF, 0, 0, 2 * i) for i in range(self.dimension)]
            self.theta = [entry / math.hypot(*drawn) for entry in drawn]
        is_by_agent = isinstance(self.theta[0], list)
        self.thetas = self.theta if is_by_agent else [self.theta for _ in naive.agents]
        for agent in naive.agents if hasattr(self, "vectors") else ():
            self.show_vectors(agent, self.vectors)

    def show_vectors(self, agent, vectors):
        self.features[agent] = vectors
        self.naive.own_means[agent] = [
            sum(x * weight for x, weight in zip(vector, self.thetas[agent], strict=True))
            for vector in vectors
        ]

    def show(self, deciders):
        naive, numbers = self.naive, itertools.count()

        def entry():
            luck = float(naive.draw(Stream.PAYOFF, 1, naive.slot, next(numbers)))
            return (2 * luck - 1) / math.sqrt(self.dimension)

        for agent in () if hasattr(self, "vectors") else deciders:
            self.show_vectors(agent, [[entry() for _ in self.thetas[0]] for _ in self.arms])


class MatchingTwin(Twin):
    def start(self):
        naive, self.features, self.winners = self.naive, {}, {}
        if not hasattr(self, "preferences"):
            numbers = itertools.count()
            luck = [
                [naive.draw(Stream.PAYOFF, 0, 0, next(numbers)) for _ in naive.agents]
                for _ in self.arms
            ]
            self.preferences = [sorted(naive.agents, key=row.__getitem__)[::-1] for row in luck]
        elif not isinstance(self.preferences[0], list):
            self.preferences = [self.preferences for _ in self.arms]
        matchings = (
            dict(zip(arms, naive.clients, strict=True))
            for arms in itertools.permutations(self.arms, len(naive.clients))
        )
        stable = [pair for own in matchings if self.is_stable(own) for pair in own.items()]
        self.best = {
            agent: max(naive.means_now(agent)[arm] for arm, own in stable if own == agent)
            for agent in naive.clients
        }

    def would_accept(self, arm, agent, winners):
        order = self.preferences[arm]
        return order.index(agent) <= order.index(winners.get(arm, agent))

    def is_stable(self, winners):
        """Of equal means, an agent likes the first arm best."""
        return not any(
            (means[other], -other) > (means[arm], -arm) and self.would_accept(other, agent, winners)
            for arm, agent in winners.items()
            for means in [self.naive.means_now(agent)]
            for other in self.arms
        )

    def show(self, deciders):
        for agent in deciders:
            self.features[agent] = [
                [self.would_accept(arm, agent, self.winners)] for arm in self.arms
            ]

    def pay(self, outcomes):
        self.winners = {}
        for agent, outcome in outcomes.items():
            if self.would_accept(outcome.arm, agent, self.winners):
                self.winners[outcome.arm] = agent
        for agent, outcome in outcomes.items():
            outcome.regret = self.best[agent] - self.naive.means_now(agent)[outcome.arm]
            if self.winners[outcome.arm] != agent:
                outcome.regret, outcome.reward, outcome.observed = self.best[agent], 0, None
                outcome.signal = outcome.is_known = True


class RewardTableTwin(Twin):
    def start(self):
        self.sums = [sum(row[arm] for row in self.table) for arm in self.arms]
        means = [total / len(self.table) for total in self.sums]
        self.naive.own_means = [means for _ in self.naive.agents]

    def pay(self, outcomes):
        row = self.table[self.naive.slot - 1]
        for outcome in outcomes.values():
            outcome.reward = row[outcome.arm]
            outcome.regret = row[self.sums.index(max(self.sums))] - outcome.reward
            outcome.observed = None if outcome.observed is None else outcome.reward


class DriftTwin(Twin):
    last_slot = 1

    def show(self, deciders):
        naive, size = self.naive, self.step * math.sqrt(self.naive.slot - self.last_slot)
        means, self.last_slot = [*naive.means_now(0)], naive.slot
        for arm in self.arms:
            means[arm] += size * normal(naive.seed, Stream.PAYOFF, 1, naive.slot, 2 * arm)
            while not 0 <= means[arm] <= 1:
                means[arm] = -means[arm] if means[arm] < 0 else 2 - means[arm]
        naive.own_means = [means for _ in naive.agents]


class PeekingTwin(Twin):
    """Of `helpers.Peeking`."""

    def pay(self, outcomes):
        for number, outcome in enumerate(outcomes.values()):
            is_seen = self.naive.draw(Stream.PAYOFF, 2, self.naive.slot, number) < 0.5
            outcome.observed = outcome.reward / 2 if is_seen else None


class SlippingTwin(Twin):
    """Of `helpers.Slipping`."""

    def show(self, deciders):
        self.shown = len(deciders)

    def redirect(self, arms):
        self.naive.totals["shown"] += self.shown
        slipped = {}
        for number, (agent, arm) in enumerate(arms.items()):
            slips = self.naive.draw(Stream.PAYOFF, 3, self.naive.slot, number) < 0.5
            slipped[agent] = (arm + slips) % len(self.arms)
            self.naive.totals["slips"] += slips
        return slipped

    def pay(self, outcomes):
        self.naive.totals["paid"] += sum(outcome.reward for outcome in outcomes.values())


def twin_of(payoff, naive):
    twins = {"collisions": CollisionsTwin, "linear": LinearTwin, "reward-table": RewardTableTwin}
    twins |= {"drift": DriftTwin, "matching": MatchingTwin}
    if "hides_redirects" in payoff:
        return SlippingTwin(naive, **payoff)
    return twins.get(payoff["use"], PeekingTwin)(naive, **payoff)


class Voice:
    """The calls of a policy's context. They are noted, and carried out when the policy returns."""

    def __init__(self):
        self.calls = []

    def share(self, arms=None, to=None):
        self.calls.append(("share", arms, to))

    def send(self, kind=0, arm=-1, values=(), to=None):
        self.calls.append(("send", (kind, arm, tuple(values)), to))


def listed(given):
    return [given] if isinstance(given, int) else list(dict.fromkeys(given))


class Naive:
    def __init__(self, settings, instance, protocols=None):
        """Fill `speakers` with the agents whose hooks are to be called, and give them `voices`."""
        settings = settings | {
            name: values[varied_position(instance.seed, name, len(values))]
            for name, values in settings.get("vary", {}).items()
        }
        self.get, self.seed = settings.get, instance.seed
        self.means, self.local = instance.means.tolist(), instance.local_arms
        self.agents = range(len(self.local))
        self.clients = [agent for agent in self.agents if agent not in settings.get("servers", ())]
        assert not any(self.local[server] for server in settings.get("servers", ()))
        self.own_means = own_means_of(settings, instance, self.clients)
        self.delays, self.route_hops = pair_routes(settings, len(self.local))
        self.protocols = protocols or [settings.get("sharing", "immediate")] * len(self.local)
        self.speakers, self.voices = {}, [Voice() for _ in self.agents]
        if settings.get("delay_spread"):
            spread, drawn = settings["delay_spread"], instance.delays.tolist()
            for j, k in self.pairs():
                assert (
                    max(0, self.delays[j][k] - spread) <= drawn[j][k] <= self.delays[j][k] + spread
                )
            self.delays = drawn
        self.slot, self.messages, self.numbers, self.hops = 1, 0, 0, 0
        self.known = [[] for _ in self.agents]  # (sender, arm, value)
        self.heard = {pair: set() for pair in self.pairs()}
        self.unsent = {pair: [] for pair in self.pairs()}
        self.unshared = [Counter() for _ in self.agents]
        self.sendings = Counter()  # by (sender, slot)
        self.wanted = dict.fromkeys(self.pairs(), True)
        self.flying = []  # (slot at whose end it lands, message, receiver), in the order of sending
        self.landing = []  # (message, receiver)
        self.landed = []  # [slot sent, sender, receiver, slot landed]
        self.told = [[] for _ in self.agents]  # (slot, arm, value)
        self.history = []  # (agent, arm)
        self.regret, self.random_regret = [0 for _ in self.agents], 0
        self.owed, self.earned = [0 for _ in self.agents], [0 for _ in self.agents]
        self.totals, self.late = Counter(), []  # (slot in which it is due, agent, outcome)
        self.last = [(-1, 0, 0) for _ in self.agents]
        self.signals, self.answers = [0 for _ in self.agents], {}
        self.payoff = twin_of(settings["payoff"], self) if "payoff" in settings else None
        self.show()
        self.worst_arms = [
            min(self.local[agent], key=self.means_now(agent).__getitem__, default=0)
            for agent in self.agents
        ]

    def deciders(self):
        return [agent for agent in self.agents if self.decides(agent)]

    def show(self):
        if self.payoff and self.deciders():
            self.payoff.show(self.deciders())

    def outcomes(self, actions):
        """By decider."""
        outcomes = {}
        chosen = {agent: actions[agent] for agent in self.deciders()}
        for agent, arm in (
            self.payoff.redirect(chosen) if self.payoff and chosen else chosen
        ).items():
            worth = self.worths(agent)
            reward, best = self.reward(agent, arm), max(worth.values(), default=0)
            seen = reward if arm in self.local[agent] else None
            outcomes[agent] = Outcome(arm, reward, best - worth.get(arm, 0), seen)
            if getattr(self.payoff, "hides_redirects", False):
                outcomes[agent].credited = chosen[agent]
            self.random_regret += best - sum(worth.values()) / max(1, len(worth))
        if self.payoff and outcomes:
            self.payoff.pay(outcomes)
        return outcomes

    def answer_gaps(self):
        """For each agent but a server: the gaps of the arms on which it may be scored."""
        gaps = []
        for agent in self.clients:
            worth, (counts, means) = self.worths(agent), self.statistics(agent, self.agents)
            looks = {arm: means[arm] if counts[arm] else -math.inf for arm in worth}
            tied = [arm for arm in looks if looks[arm] >= max(looks.values()) - 1e-12]
            arms = [self.answers[agent]] if agent in self.answers else tied or [0]
            gaps.append([max(worth.values(), default=0) - worth.get(arm, 0) for arm in arms])
        return gaps

    def pairs(self):
        return [(j, k) for j in self.agents for k in self.agents if j != k]

    def draw(self, stream, agent, slot, number=0):
        return draw(self.seed, stream, agent, slot, number)

    def normal(self, stream, agent):
        return normal(self.seed, stream, agent, self.slot)

    def is_present(self, agent, slot):
        spans = self.get("present", {}).get(agent, [[1, math.inf]])
        return any(first <= slot <= last for first, last in spans)

    def means_now(self, agent):
        if self.own_means:
            return self.own_means[agent]
        slot = min(self.slot, self.get("horizon"))
        past = [change for change in self.get("changes", {}) if change <= slot]
        return self.get("changes")[max(past)] if past else self.means

    def worths(self, agent):
        """Of the arms that pay the agent."""
        personal, rows = self.get("personal", 1), [*map(self.means_now, self.clients)]
        return {
            arm: personal * mean + (1 - personal) * sum(row[arm] for row in rows) / len(rows)
            for arm, mean in enumerate(self.means_now(agent))
            if self.pays(agent, arm)
        }

    def pays(self, agent, arm):
        return self.get("external_pulls", True) or arm in self.local[agent]

    def decides(self, agent):
        if self.slot > self.get("horizon") or not self.is_present(agent, self.slot):
            return False
        if agent not in self.clients:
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
        if not self.pays(agent, arm):
            return 0
        if self.get("reward_distribution") == "gaussian":
            deviation = self.get("reward_sd", 1) * self.normal(Stream.REWARDS, agent)
            return self.means_now(agent)[arm] + deviation
        if self.get("outcomes"):
            recorded = sorted(self.get("outcomes")[arm])
            return recorded[int(luck * len(recorded))]
        return float(luck < self.means_now(agent)[arm])

    def step(self, actions, reward_mode, audiences=None):
        """`audiences` has, for each agent, those with whom its action shares."""
        self.paid = [0.0 for _ in self.agents]
        stand_ins = {agent: self.stand_in(agent, actions[agent]) for agent in self.deciders()}
        chosen_with = [self.take_calls(agent) for agent in self.agents]
        for agent, outcome in self.outcomes(actions).items():
            self.carry_out_calls(agent, chosen_with[agent])
            arm, reward, seen = outcome.arm, outcome.reward, outcome.observed is not None
            self.history.append((agent, arm))
            self.regret[agent] += outcome.regret
            self.earned[agent] += reward
            wait = self.get("feedback_delay", 0)
            if reward_mode == "masked":
                shown = outcome.observed if seen and not wait else stand_ins[agent]
                shown = reward if outcome.is_known and not wait else shown
                self.paid[agent] += shown
                self.owed[agent] += reward - shown
            elif reward_mode == "team":
                for client in self.clients:
                    self.paid[client] += reward / len(self.clients)
            elif seen or reward_mode == "earned":
                self.paid[agent] += reward
            if wait:
                self.late.append((self.slot + wait, agent, outcome))
                self.last[agent], self.signals[agent] = (self.last[agent][0], 0, 0), 0
            else:
                self.observe(agent, outcome)
            if audiences:
                self.carry_out_calls(agent, [("share", None, audiences[agent])])
            if not wait:
                self.call_hook(agent, "after_pull")
            self.land()
        for due, agent, outcome in self.late:
            if due == self.slot and self.is_present(agent, due):
                self.observe(agent, outcome)
                self.call_hook(agent, "after_pull")
                self.land()
        for sender, peer in self.pairs():
            is_time = self.slot % self.get("sharing_period", 100) == 0
            if self.protocols[sender] == "periodic" and is_time and self.unsent[sender, peer]:
                self.send_unsent(sender, peer)
        self.land()
        due = [flight[1:] for flight in self.flying if flight[0] == self.slot]
        self.flying = [flight for flight in self.flying if flight[0] > self.slot]
        for flight in sorted(due, key=lambda flight: (flight[0].sent_slot, flight[0].sender)):
            self.landing.append(flight)
            self.land()
        self.slot += 1
        self.show()
        if self.slot > self.get("horizon"):
            return [paid + owed for paid, owed in zip(self.paid, self.owed, strict=True)]
        return self.paid

    def observe(self, agent, outcome):
        arm = outcome.arm if outcome.credited is None else outcome.credited
        self.last[agent] = (arm, outcome.observed or 0, int(outcome.observed is not None))
        self.signals[agent] = outcome.signal
        if outcome.observed is not None:
            self.known[agent].append((agent, arm, outcome.observed))
            self.unshared[agent][arm] += self.protocols[agent] == "own"
            self.follow_protocol(agent, *self.distort(agent, arm, outcome.observed))

    def of_pair(self, setting, sender, receiver):
        value = self.get(setting, 0)
        return value[sender][receiver] if isinstance(value, list) else value

    def is_up(self, sender, receiver):
        if self.get("uptime") is None:
            return True
        graph = graph_of({"network": self.get("network", "complete")}, len(self.agents))
        first, second = (sender, receiver) if graph.is_directed() else sorted([sender, receiver])
        luck = self.draw(Stream.LINKS, 0, self.slot, first * len(self.agents) + second)
        return graph.has_edge(sender, receiver) and luck < self.of_pair("uptime", sender, receiver)

    def stand_in(self, agent, arm):
        counts, means = self.statistics(agent, self.agents)
        if not self.pays(agent, arm):
            return 0
        if self.get("reward_distribution") == "gaussian":
            return means[arm]
        return (counts[arm] * means[arm] + 1) / (counts[arm] + 2)

    def distort(self, agent, arm, value):
        attack = self.get("malicious", {}).get(agent)
        if attack == "flip":
            value = 1 - value
        if attack == "random":
            value = float(self.draw(Stream.ATTACKS, agent, self.slot) < 0.5)
        if attack == "promote":
            arm, value = self.worst_arms[agent], 1.0
        return arm, value + self.get("noise", 0) * self.normal(Stream.NOISE, agent)

    def follow_protocol(self, agent, arm, value):
        sharing = self.protocols[agent]
        self.told[agent].append((self.slot, arm, value))
        times = sum(told == arm for _, told, _ in self.told[agent])
        for peer in self.agents:
            if peer == agent or sharing in ("none", "own"):
                continue
            self.unsent[agent, peer].append((self.slot, arm, value))
            if sharing == "immediate":
                self.send_unsent(agent, peer)
            if sharing == "doubling" and math.log2(times).is_integer():
                self.send_unsent(agent, peer, only=arm)
            if sharing == "on-demand" and self.wanted[agent, peer]:
                self.wanted[agent, peer] = False
                self.send_unsent(agent, peer)

    def send_unsent(self, sender, receiver, only=None):
        if self.protocols[sender] == "on-demand" and not self.is_up(sender, receiver):
            self.wanted[sender, receiver] = True
            return
        waiting = self.unsent[sender, receiver]
        items = [item for item in waiting if only in (None, item[1])]
        self.unsent[sender, receiver] = [item for item in waiting if item not in items]
        message = self.observations_message(sender, {arm for _, arm, _ in items}, items)
        early = self.protocols[sender] == "on-demand" and self.told[sender][-1][0] != self.slot
        self.send(message, receiver, -self.slot if early else self.slot, 0)

    def observations_message(self, sender, arms, items):
        arm = min(arms) if len(arms) == 1 else -1
        return Message(sender, self.slot, SHARED, arm, (), 3 * len(arms), items)

    def take_calls(self, agent):
        calls, self.voices[agent].calls = self.voices[agent].calls, []
        return calls

    def call_hook(self, agent, hook, *message):
        if hasattr(self.speakers.get(agent), hook):
            getattr(self.speakers[agent], hook)(*message, self.observation(agent))
            self.carry_out_calls(agent, self.take_calls(agent))

    def carry_out_calls(self, sender, calls):
        for call, content, to in calls if self.protocols[sender] == "own" else ():
            receivers = [k for k in self.agents if k != sender] if to is None else listed(to)
            if to is not None and not receivers:
                continue
            if call == "send":
                message = Message(sender, self.slot, *content, 2 + len(content[2]), [])
            else:
                message = self.totals_message(sender, content)
            for receiver in receivers:
                self.send(message, receiver, self.slot, self.sendings[sender, self.slot])
            self.sendings[sender, self.slot] += 1

    def totals_message(self, sender, arms):
        told = self.told[sender]
        arms = {arm for _, arm, _ in told} if arms is None else set(listed(arms))
        if arms and self.get("malicious", {}).get(sender) == "promote":
            arms = {self.worst_arms[sender]}
            self.unshared[sender].clear()
        for arm in arms:
            self.unshared[sender][arm] = 0
        return self.observations_message(sender, arms, [item for item in told if item[1] in arms])

    def send(self, message, receiver, draw_slot, n_before):
        sender = message.sender
        if not self.is_up(sender, receiver):
            return
        self.messages += 1
        self.numbers += message.n_numbers
        self.hops += self.route_hops[sender][receiver]
        self.paid[sender] -= self.get("message_cost", 0)
        first = 2 * (n_before * len(self.agents) + receiver)
        shift, loss = (self.draw(Stream.NETWORK, sender, draw_slot, first + n) for n in (0, 1))
        jitter = self.get("jitter", 0)
        delay = max(0, self.delays[sender][receiver] - jitter + int(shift * (2 * jitter + 1)))
        if loss < self.of_pair("loss", sender, receiver) or delay == math.inf:
            return
        luck = 1 - self.draw(Stream.NETWORK, sender, draw_slot, 2**56 + first - receiver)
        delay += self.extra_delay(float(luck))
        if not self.is_present(receiver, self.slot + delay):
            return
        if delay == 0:
            self.landing.append((message, receiver))
        else:
            self.flying.append((self.slot + delay, message, receiver))

    def extra_delay(self, luck):
        """The largest k whose chance of being reached is at least `luck`."""
        for law, number in self.get("extra_delay", {}).items():
            for k in range(1, self.get("horizon") + 1):
                chance = (number / (1 + number)) ** k if law == "geometric" else (1 + k) ** -number
                if chance < luck:
                    return k - 1
            return self.get("horizon")
        return 0

    def land(self):
        while self.landing:
            message, receiver = self.landing.pop(0)
            sender = message.sender
            self.landed.append([message.sent_slot, sender, receiver, self.slot])
            for item in message.items:
                if item not in self.heard[sender, receiver]:
                    self.heard[sender, receiver].add(item)
                    self.known[receiver].append((sender, *item[1:]))
            if self.protocols[receiver] == "on-demand":
                if self.unsent[receiver, sender]:
                    self.send_unsent(receiver, sender)
                else:
                    self.wanted[receiver, sender] = True
            self.call_hook(receiver, "on_message", message)

    def statistics(self, agent, senders):
        values = [
            [
                value
                for sender, told, value in self.known[agent]
                if told == arm and sender in senders
            ]
            for arm in range(len(self.means))
        ]
        means = [sum(v) / len(v) if v else 0 for v in values]
        if self.get("reward_distribution") != "gaussian":
            means = [min(1, max(0, mean)) for mean in means]
        return [len(v) for v in values], means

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
            "features": getattr(self.payoff, "features", {}).get(agent, 0),
            "last_signal": [self.signals[agent]],
            "unshared": [self.unshared[agent][arm] for arm in range(len(self.means))],
        }
