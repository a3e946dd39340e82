"""A compiled rule behind `act` and the hooks, for a loop that the user writes."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fccma2b_env.engine.answers import new_answers
from fccma2b_env.engine.hooks import HookCall, Message, MessageView, call_compiled_hook
from fccma2b_env.engine.lookups import inverse_root
from fccma2b_env.engine.model.knowledge import new_knowledge, new_observable, set_local_arms
from fccma2b_env.engine.observation_parts import parts_with
from fccma2b_env.engine.view import View, show_slot
from fccma2b_env.engine.view_setup import AgentSetup, new_view, start_view
from fccma2b_env.jit.calls import call_at
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import as_index
from fccma2b_env.jit.states import has_free_shapes, n_words
from fccma2b_env.policy.contract import Context, context_maker, invalid_arm
from fccma2b_env.policy.declarations import Policy, declarations_of, without_sharing
from fccma2b_env.policy.machine_code import machine_code_of
from fccma2b_env.policy.state import state_class
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem


@inlined
def _find_roots(view: View) -> None:
    for arm, count in enumerate(view.counts):
        view._knowledge.inverse_roots[0, arm] = inverse_root(view._knowledge.lookups, count)


@kernel
def _choose(rule: int, parameters: int, view: View) -> int:
    _find_roots(view)
    slot = view._observable.slot[0]
    view._first_draw = view._n_draws if slot == view.slot else 0  # asked twice, it draws anew
    view._end_turn = 1
    show_slot(view, slot)
    return call_at(rule, parameters, view)


@kernel
def _react(hook: int, parameters: int, call: HookCall) -> None:
    _find_roots(call.shown)
    call_compiled_hook(hook, parameters, call, as_index(0), call.shown._observable.slot[0])


def numbers_kept(policy: Policy, problem: Problem) -> int:
    """How many one agent of a compiled policy holds in its state."""
    policy = without_sharing(policy)
    cls = state_class(policy)
    if cls is None:
        return 0
    state = cls(n_arms=problem.n_arms, n_agents=problem.n_agents)
    if has_free_shapes(cls):
        with contextlib.suppress(Exception):  # the runs themselves report what `start` raises
            context = context_maker(policy, problem.instance(0), 0)(0)
            state = RuleAgent(policy, context).state or state
    return n_words(state)


class RuleAgent:
    """An agent whose methods call the very functions that `evaluate` runs inside the engine."""

    def __init__(self, policy: Any, context: Context) -> None:
        self.policy = policy
        self.context = context
        self.by_sender = declarations_of(policy).by_sender
        self.key = int(context.rng.bit_generator.random_raw())
        cls = state_class(policy)
        self.state = None if cls is None else cls(n_arms=context.n_arms, n_agents=context.n_agents)
        if hasattr(policy, "start"):
            policy.start(context, self.state)

    def setup(self) -> AgentSetup:
        backend = self.context._backend
        speaks = backend.outbox is not None
        return AgentSetup(
            policy_name=type(self.policy).__name__,
            key=self.key,
            state=self.state,
            speaks=speaks,
            facts=backend.facts,
            neighbours=self.context.neighbours if speaks else (),
        )

    @cached_property
    def _view(self) -> View:
        context = self.context
        setup = self.setup()
        knowledge = new_knowledge(
            context.n_agents, context.n_arms, is_common=True, by_sender=self.by_sender
        )
        slot = np.zeros(1, dtype=np.int64)
        active = np.zeros(1, dtype=np.bool_)
        local = np.isin(np.arange(context.n_arms), context.local_arms)
        observable = new_observable(
            knowledge,
            slot,
            active,
            local.sum(),
            n_features=context.n_features,
            has_signal=context._backend.has_signal,
        )
        set_local_arms(observable, checks.frozen(local[None]))
        view = new_view(
            observable,
            [setup],
            deciders=np.zeros(1, dtype=np.uint32),
            chosen=np.zeros(1, dtype=np.int64),
            answers=context._backend.answers or new_answers(context.n_agents, context.n_arms),
            n_agents=context.n_agents,
            horizon=context.horizon,
            external_pulls=context.external_pulls,
            reward_sd=context.reward_sd,
            first_index=context.index,
        )
        start_view(view, [setup])
        if context._backend.outbox is not None:
            view._outbox = context._backend.outbox
        return view

    def _show(self, observation: Any) -> View:
        name = type(self.policy).__name__
        view = self._view
        if not isinstance(observation, Mapping):
            raise TypeError(
                f"{name} needs dict observations, and got an array. "
                'Build the environment with observation_mode="dict".'
            )
        if self.by_sender and "sender_counts" not in observation:
            raise ValueError(
                f"{name} needs counts by sender. Build the environment with by_sender=True."
            )
        backend = self.context._backend
        shown = {"features": backend.n_features > 0, "signal": backend.has_signal}
        for part in parts_with(by_sender=self.by_sender, **shown):
            if part.name != "local":  # the context has fixed it
                given = np.asarray(observation[part.name])
                rows = part.read(view._observable)
                shape = rows.shape[1:] or (1,)
                if given.shape != shape:
                    raise ValueError(
                        f"{name} expects {part.name} of shape {shape}; got {given.shape}."
                    )
                rows[...] = given
        if view._observable.knowledge.counts.min() < 0:
            raise ValueError(f"{name} expects counts of at least 0.")
        return view

    def act(self, observation: Any) -> int:
        view = self._show(observation)
        rule = machine_code_of(self.policy)
        # Asking a sleeping agent must not change what it does later.
        state_before = None if view._observable.active[0] else view._states.copy()
        is_invalid = _choose(rule.address("choose"), rule.parameters.address, view)
        if state_before is not None:
            view._states[...] = state_before
        self._pass_on_records()
        if is_invalid:
            raise invalid_arm(type(self.policy).__name__, view._chosen[0], view.n_arms, view.slot)
        return int(view._chosen[0])

    def after_pull(self, observation: Any) -> None:
        self._call("after_pull", HookCall(shown=self._show(observation)))

    def on_message(self, message: Message, observation: Any) -> None:
        values = np.array(message.values, dtype=np.float64)
        head = {name: getattr(message, name) for name in ("sender", "sent_slot", "kind", "arm")}
        shown = MessageView(**head, _values=values, _n_values=len(values))
        self._call("on_message", HookCall(shown=self._show(observation), message=shown))

    def _call(self, hook: str, call: HookCall) -> None:
        if hasattr(self.policy, hook):
            rule = machine_code_of(self.policy)
            _react(rule.address(hook), rule.parameters.address, call)
            self._pass_on_records()

    def _pass_on_records(self) -> None:
        if self._view._records.names:
            self.context._backend.records |= self._view._records.of_agent(0)
