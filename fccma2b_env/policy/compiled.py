"""The decorators that make a policy or a payoff run in compiled code."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from fccma2b_env.jit.compiling import compile_function
from fccma2b_env.jit.dispatchers import Inlined
from fccma2b_env.jit.fields import SCALARS
from fccma2b_env.policy.contract import Context
from fccma2b_env.policy.declarations import without_sharing
from fccma2b_env.policy.machine_code import machine_code_of, parameter_types, parameter_values
from fccma2b_env.policy.rule_agent import RuleAgent
from fccma2b_env.problem import checks

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])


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

    The class may also have `__post_init__`, to check its parameters, and a `RuleState` named
    `State`, for what each agent remembers. Its methods then take that last, as in
    `choose(self, view, state)`, and `start(self, context, state)` may fill it in plain Python.
    With `sharing = "own"`, `after_pull` and `on_message` are compiled too.
    """
    if not inspect.isclass(cls) or not inspect.isfunction(getattr(cls, "choose", None)):
        raise TypeError("compiled_policy decorates a class that has a choose(self, view) method.")
    _make_dataclass(cls, "compiled_policy", __call__=_new_agent)
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if parameter_types(cls).get(field.name) not in SCALARS:
            raise TypeError(
                f"{cls.__name__}.{field.name} must be a float, int, bool or float | None."
            )
    return cls


@dataclass_transform(frozen_default=True)
def compiled_payoff(cls: Class) -> Class:
    """Turn a payoff's class into one whose `show` and `pay` run in compiled code.

    The class becomes a frozen dataclass, whose fields are the payoff's parameters. Compiled code
    reads those of type float, int, bool, `float | None` or `Matrix`, which all episodes share.
    `start` is plain Python, so it may read any other into a `RuleState` named `State`, which each
    method may take last.

    Example:
        >>> @compiled_payoff
        ... class Toll:
        ...     toll: float = 0.25
        ...
        ...     def pay(self, world):
        ...         for agent in world.deciders:
        ...             world.regrets[agent] += self.toll
        >>> evaluate("random", means=[0.5], n_agents=2, horizon=10, payoff=Toll, runs=1).regret
        array([5.])
    """
    if not inspect.isclass(cls):
        raise TypeError("compiled_payoff decorates a class.")
    _make_dataclass(cls, "compiled_payoff", _compiled=machine_code_of)
    parameter_types(cls)
    return cls


def _make_dataclass(cls: type, decorator: str, **methods: Any) -> None:
    own_check = getattr(cls, "__post_init__", None)

    def check(owner: Any) -> None:
        for field in dataclasses.fields(owner):
            if getattr(type(owner), field.name, field.default) != field.default:
                raise TypeError(
                    f"{type(owner).__name__}'s default for {field.name} would be ignored. "
                    f"It needs a type annotation, in a class with @{decorator}."
                )
        for name, kind in parameter_types(type(owner)).items():
            if kind in SCALARS:
                value = _checked_parameter(name, getattr(owner, name), kind)
                object.__setattr__(owner, name, value)
        if own_check is not None:
            own_check(owner)
        for name, kind in parameter_types(type(owner)).items():
            if kind not in SCALARS and not _is_matrix(matrix := getattr(owner, name)):
                object.__setattr__(owner, name, checks.array_of(name, matrix, 2))

    methods |= {"__post_init__": check, "__getstate__": parameter_values}
    for name, method in methods.items():
        setattr(cls, name, method)
    dataclasses.dataclass(frozen=True)(cls)


def compiled_helper(function: Function) -> Function:
    """Make a function callable from compiled rules. It may take `self`, `view` and `state`."""
    return compile_function(Inlined, function)


def is_compiled(policy: object) -> bool:
    """Whether this is an instance of a `compiled_policy` class."""
    return type(without_sharing(policy)).__getstate__ is parameter_values


def _new_agent(policy: object, context: Context) -> RuleAgent:
    return RuleAgent(policy, context)


def _is_matrix(value: np.ndarray) -> bool:
    """Whether it is what `array_of` gives."""
    is_array = type(value) is np.ndarray and value.ndim == 2 and value.dtype == np.float64
    return is_array and not value.flags.writeable


def _checked_parameter(name: str, value: object, kind: object) -> Any:
    if kind is bool:
        return checks.flag(name, value)
    if kind is int:
        return checks.whole(name, value, -(2**63), 2**63 - 1)
    return None if value is None and kind is not float else checks.real(name, value, -math.inf)
