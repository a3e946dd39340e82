"""A compiled rule behind `act`, for a loop that the user writes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fccma2b_env.engine.calls import call_rule
from fccma2b_env.engine.compiling import kernel
from fccma2b_env.engine.knowledge import new_knowledge, new_last_pulls
from fccma2b_env.engine.tables import inverse_root
from fccma2b_env.engine.view import View, new_view, show_slot
from fccma2b_env.policy.contract import Context, declared, invalid_arm
from fccma2b_env.policy.rules import rule_of


@kernel
def _choose(rule: int, parameters: int, view: View, slot: int) -> int:
    for arm, count in enumerate(view.counts):
        view._knowledge.inverse_roots[0, arm] = inverse_root(view._knowledge.tables, count)
    view._first_draw = view._n_draws if slot == view.slot else 0  # asked twice, it draws anew
    view._end_turn = 1
    show_slot(view, slot)
    return call_rule(rule, parameters, view)


class RuleAgent:
    """An agent whose `act` calls the very function that `evaluate` runs inside the engine."""

    def __init__(self, policy: Any, context: Context) -> None:
        self.policy, self.context = policy, context
        self.by_sender = bool(declared(policy, "by_sender"))
        self.key = int(context.rng.bit_generator.random_raw())
        self.memory = np.zeros((declared(policy, "memory_rows", 0), context.n_arms))
        if hasattr(policy, "start"):
            policy.start(context, self.memory)

    @cached_property
    def _view(self) -> View:
        context = self.context
        return new_view(
            new_knowledge(
                context.n_agents, context.n_arms, is_common=True, by_sender=self.by_sender
            ),
            new_last_pulls(1),
            np.isin(np.arange(context.n_arms), context.local_arms)[None],
            [self.key],
            [self.memory],
            seats=np.zeros(1, dtype=np.uint32),
            chosen=np.zeros(1, dtype=np.int64),
            n_agents=context.n_agents,
            horizon=context.horizon,
            first_index=context.index,
        )

    def _show(self, observation: Any) -> None:
        name, view = type(self.policy).__name__, self._view
        if not isinstance(observation, Mapping):
            raise TypeError(
                f"{name} needs dict observations, and got a flat one. "
                'Build the environment with observation_mode="dict".'
            )
        if self.by_sender and "sender_counts" not in observation:
            raise ValueError(
                f"{name} needs counts by sender. Build the environment with by_sender=True."
            )
        for part in ("counts", "means", *("sender_counts", "sender_means") * self.by_sender):
            given, target = np.asarray(observation[part]), getattr(view, part)
            if given.shape != target.shape:
                raise ValueError(
                    f"{name} expects {part} of shape {target.shape}; got {given.shape}."
                )
            target[...] = given
        last = view._last_pulls
        last.arms[0], last.rewards[0] = observation["last_arm"][0], observation["last_reward"][0]
        last.observed[0] = observation["last_observed"][0]

    def act(self, observation: Any) -> int:
        self._show(observation)
        rule, view, slot = rule_of(self.policy), self._view, int(observation["slot"][0])
        # Asking a sleeping agent must not change what it does later.
        kept = None if observation["active"][0] else view._memories.copy()
        is_invalid = _choose(rule.address, rule.parameters.address, view, slot)
        if kept is not None:
            view._memories[...] = kept
        if is_invalid:
            raise invalid_arm(type(self.policy).__name__, view._chosen[0], view.n_arms, slot)
        return int(view._chosen[0])
