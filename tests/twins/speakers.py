"""Policies that send their own messages, written as a user would write them."""

import random

import numpy as np

from baselines import AAELCB
from fccma2b_env import compiled_policy
from fccma2b_env.policy import (
    SHARED,
    PerAgent,
    PerArm,
    RuleState,
    best_arm,
    random_below,
    random_uniform,
    send,
    share,
)


class Immediate:
    sharing = "own"

    def __init__(self, context):
        self.context, self.rule = context, AAELCB()(context)

    def act(self, observation):
        return self.rule.act(observation)

    def after_pull(self, observation):
        if observation["last_observed"][0]:
            self.context.share(observation["last_arm"][0])


class OnDemand(Immediate):
    def __init__(self, context):
        super().__init__(context)
        self.peers = [peer for peer in range(context.n_agents) if peer != context.index]
        self.wanted, self.unsent = set(self.peers), {peer: set() for peer in self.peers}

    def after_pull(self, observation):
        for peer in self.peers if observation["last_observed"][0] else ():
            self.unsent[peer].add(observation["last_arm"][0])
            if peer in self.wanted:
                self.answer(peer)

    def on_message(self, message, observation):
        self.wanted.add(message.sender)
        if self.unsent[message.sender]:
            self.answer(message.sender)

    def answer(self, peer):
        self.context.share(self.unsent[peer], to=peer)
        self.unsent[peer] = set()
        self.wanted.remove(peer)


@compiled_policy
class CompiledOnDemand(AAELCB):
    sharing = "own"

    class State(RuleState):
        has_news: PerAgent[float]
        is_waiting: PerAgent[float]

    def after_pull(self, view, state):
        has_news, is_waiting = state.has_news, state.is_waiting
        for peer in range(view.n_agents):
            if view.last_observed and peer != view.index:
                has_news[peer] = is_waiting[peer]
                if not is_waiting[peer]:
                    is_waiting[peer] = 1
                    share(view, to=peer)

    def on_message(self, message, view, state):
        has_news, is_waiting = state.has_news, state.is_waiting
        is_waiting[message.sender] = has_news[message.sender]
        if has_news[message.sender]:
            has_news[message.sender] = 0
            share(view, to=message.sender)


@compiled_policy
class CompiledChatter:
    """It sends from all three methods, and its arms depend on all that it has heard and drawn."""

    sharing = "own"
    knows = ("rates", "local_sets", "delays", "links")

    class State(RuleState):
        heard: PerArm[float]

    def choose(self, view, state):
        if random_uniform(view) < 0.2:
            send(view, 1, view.slot, (view.rates[0], view.local_sets.sum() * 1.0), view.neighbours)
        view.scores[:] = view.means + np.sin(state.heard + view.links.sum())
        return best_arm(view, view.all_arms, view.scores)

    def after_pull(self, view, state):
        if random_uniform(view) < 0.3:
            share(view, view.last_arm)
        elif random_uniform(view) < 0.2:
            send(view, values=view.means)

    def on_message(self, message, view, state):
        heard = message.values.sum() + message.arm + message.sent_slot + view.counts.sum()
        arm = random_below(view, view.n_arms)
        state.heard[arm] = state.heard[arm] / 2 + heard + view.inverse_roots.argmin()
        if message.kind not in (SHARED, 0) and view.delays[view.index, message.sender] < 9:
            share(view, to=message.sender)


class Chatter:
    """It makes calls of every shape, as its seed dictates, and logs all that it sees."""

    sharing = "own"
    by_sender = True

    def __init__(self, context, log, seed, voice=None):
        self.index, self.n_arms = context.index, context.n_arms
        self.others = [k for k in range(context.n_agents) if k != context.index]
        self.log, self.voice = log, voice or context
        self.luck = random.Random(1000 * seed + context.index)

    def note(self, event, observation):
        parts = ("slot", "active", "last_arm", "last_reward", "counts", "means", "sender_counts")
        values = np.concatenate([np.ravel(observation[part]) for part in parts])
        self.log.append(((self.index, *event), values))

    def speak(self, chance):
        luck, others = self.luck, self.others
        while luck.random() < chance:
            some = luck.choices(others, k=luck.randrange(4)) if others else []
            to = luck.choice([None, some, *some[:1]])
            arms = luck.choices(range(self.n_arms), k=luck.randrange(4))
            if luck.random() < 0.6:
                self.voice.share(luck.choice([None, arms, *arms[:1]]), to)
            else:
                values = [luck.random() for _ in range(luck.choice([0, 1, 2, 11]))]
                self.voice.send(luck.randrange(3), luck.randrange(-5, 99), values, to)

    def act(self, observation):
        self.speak(0.2)
        return self.luck.randrange(self.n_arms)

    def after_pull(self, observation):
        self.note(("after_pull",), observation)
        self.speak(0.5)


class AnsweringChatter(Chatter):
    def on_message(self, message, observation):
        head = message.sender, message.sent_slot, message.kind, message.arm
        self.note(("on_message", *head, *message.values), observation)
        self.speak(0.12)


class Notes:
    sharing = "own"

    def __init__(self, context, to=None, values=None):
        self.context, self.to, self.values = context, to, values

    def act(self, observation):
        return 0

    def after_pull(self, observation):
        self.context.send(0, 0, self.values or observation["last_reward"], self.to)
