"""Policies whose rule is one compiled function."""

import dataclasses
import inspect
import math
import typing
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numba
import numpy as np

from fccma2b_env.engine.compiling import JIT_ENABLED, compile_function, kernel
from fccma2b_env.engine.intrinsics import PYTHON_RULES, call_rule
from fccma2b_env.engine.knowledge import inverse_root
from fccma2b_env.engine.structs import SCALARS, Floats, Struct
from fccma2b_env.engine.view import (
    MEMO_ROWS,
    View,
    as_bits,
    new_view,
    note_new_statistics,
    show_slot,
)
from fccma2b_env.policy.contract import Context, declared
from fccma2b_env.policy.fingerprint import fingerprint
from fccma2b_env.problem import checks

Class = TypeVar("Class", bound=type)


class Rule(NamedTuple):
    """A rule's machine code and parameter values. Neither address outlives this process."""

    address: int
    parameters: Struct


@dataclass_transform(frozen_default=True)
def compiled_policy(cls: Class) -> Class:
    """Turn a class with a `choose(self, view)` method into a policy that runs in compiled code.

    The class becomes a frozen dataclass. Its fields, of type float, int, bool or `float | None`,
    are the policy's parameters, and `choose` is compiled with Numba.

    Example:
        >>> @compiled_policy
        ... class EpsilonGreedy:
        ...     epsilon: float = 0.01
        ...
        ...     def choose(self, view):
        ...         if random_uniform(view) < self.epsilon:
        ...             return random_below(view, view.n_arms)
        ...         return best_arm(view, view.all_arms, view.means)

    The class may also have `__post_init__`, to check its parameters; `memory_rows`, to size
    `view.memory`; and `start(self, context, memory)`, plain Python that fills that memory.
    """
    if not inspect.isclass(cls) or not inspect.isfunction(getattr(cls, "choose", None)):
        raise TypeError("compiled_policy decorates a class that has a choose(self, view) method.")
    own_check = getattr(cls, "__post_init__", None)

    def check(policy: Any) -> None:
        for name, kind in _parameter_types(type(policy)).items():
            object.__setattr__(policy, name, _checked_parameter(name, getattr(policy, name), kind))
        if own_check is not None:
            own_check(policy)

    additions = {"__post_init__": check, "__call__": _new_agent, "__getstate__": _parameters}
    for name, method in additions.items():
        setattr(cls, name, method)
    dataclasses.dataclass(frozen=True)(cls)
    _parameter_types(cls)
    return cls


def is_compiled(policy: Any) -> bool:
    """Whether this is a `compiled_policy` class, or an instance of one."""
    return getattr(declared(policy, "__getstate__", None), "__name__", "") == _parameters.__name__


def _parameters(policy: Any) -> dict[str, Any]:
    return {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}


def _new_agent(policy: Any, context: Context) -> "RuleAgent":
    return RuleAgent(policy, context)


def _parameter_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    kinds = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    for name, kind in kinds.items():
        if kind not in SCALARS:
            raise TypeError(f"{cls.__name__}.{name} must be a float, int, bool or float | None.")
    return kinds


def _checked_parameter(name: str, value: Any, kind: Any) -> Any:
    if kind is bool:
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{name} must be true or false; got {checks.shown(value)}.")
        return bool(value)
    if kind is int:
        return checks.whole(name, value, -(2**63), 2**63 - 1)
    return None if value is None and kind is not float else checks.real(name, value, -math.inf)


# Machine code is never freed, so neither is what owns it.
_COMPILED: dict[Any, tuple[int, type[Struct], Any]] = {}


def rule_of(policy: Any) -> Rule:
    """Compile a policy's rule, unless the same code has been compiled before."""
    if "_rule" not in vars(policy):
        cls, kinds = type(policy), _parameter_types(type(policy))
        stamp = fingerprint(cls.choose)
        key = (cls.__name__, tuple(kinds.items()), stamp or object())
        if key not in _COMPILED:
            struct = type(cls.__name__, (Struct,), {"__annotations__": kinds})
            # Rules that one function makes share a name, which a cache could not tell apart.
            cached_as = None if "<locals>" in cls.choose.__qualname__ else stamp
            address, owner = _compile(cls, struct, cached_as)
            _COMPILED[key] = address, struct, owner
        address, struct, _ = _COMPILED[key]
        vars(policy)["_rule"] = Rule(address, struct(**_parameters(policy)))
    return vars(policy)["_rule"]


def _compile(cls: Any, parameters: type[Struct], stamp: str | None) -> tuple[int, Any]:
    if not JIT_ENABLED:
        PYTHON_RULES[id(cls.choose)] = cls.choose
        return id(cls.choose), cls.choose
    arguments = (parameters._numba_type_, View._numba_type_)
    function = compile_function(cls.choose, stamp, boundscheck=True)
    try:
        function.compile(arguments)
    except numba.errors.NumbaError as error:
        raise TypeError(f"Numba cannot compile {cls.__name__}.choose. {error}") from None
    returned = function.overloads[arguments].signature.return_type
    if not isinstance(returned, numba.types.Integer):
        raise TypeError(
            f"{cls.__name__}.choose must return an arm as an integer; it returns {returned}."
        )
    if returned.bitwidth != 64:
        function = compile_function(cls.choose, None, boundscheck=True)
        function.compile(numba.int64(*arguments))
    compiled = function.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), function


def invalid_arm(who: str, arm: Any, n_arms: int, slot: int) -> ValueError:
    return ValueError(
        f"{who} chose {checks.shown(arm)} in slot {slot}, which is not a valid action: "
        f"an arm is a whole number from 0 to {n_arms - 1}."
    )


@kernel
def _choose(rule: int, parameters: int, view: View, inverse_roots: Floats, slot: int) -> int:
    for arm in range(len(inverse_roots)):
        inverse_roots[arm] = inverse_root(view.counts[arm])
    if slot != view.slot:
        view._n_draws = 0
    show_slot(view, slot)
    note_new_statistics(view)
    return call_rule(rule, parameters, view)


class RuleAgent:
    """An agent whose `act` calls the very function that `evaluate` runs inside the engine."""

    def __init__(self, policy: Any, context: Context) -> None:
        self.policy, self.context = policy, context
        self.by_sender = declared(policy, "by_sender")
        self.key = context.rng.integers(2**64, dtype=np.uint64)
        self.memory = np.zeros((declared(policy, "memory_rows", 0), context.n_arms))
        if hasattr(policy, "start"):
            policy.start(context, self.memory)

    @cached_property
    def _view(self) -> View:
        context, n_arms = self.context, self.context.n_arms
        view = new_view(n_arms, context.n_agents, context.horizon)
        view.index, view._key = context.index, int(self.key)
        view.local = np.isin(view.all_arms, context.local_arms)
        view.local_arms, view._local_bits = np.flatnonzero(view.local), as_bits(view.local)
        view.counts, view.means = np.zeros(n_arms, dtype=np.int64), np.zeros(n_arms)
        view.inverse_roots, view._memo = np.zeros(n_arms), np.zeros((MEMO_ROWS, n_arms))
        view.sender_means = np.zeros((context.n_agents * self.by_sender, n_arms))
        view.sender_counts, view.memory = view.sender_means.astype(np.int64), self.memory
        return view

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
        view.last_arm = int(observation["last_arm"][0])
        view.last_reward = observation["last_reward"][0]
        view.last_observed = bool(observation["last_observed"][0])

    def act(self, observation: Any) -> int:
        self._show(observation)
        rule, view, slot = rule_of(self.policy), self._view, int(observation["slot"][0])
        # Asking a sleeping agent must not change what it does later.
        kept = None if observation["active"][0] else self.memory.copy()
        arm = _choose(rule.address, rule.parameters.address, view, view.inverse_roots, slot)
        if kept is not None:
            self.memory[...] = kept
        if not 0 <= arm < view.n_arms:
            raise invalid_arm(type(self.policy).__name__, arm, view.n_arms, slot)
        return int(arm)
