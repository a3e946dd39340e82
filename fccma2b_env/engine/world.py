"""All that a payoff can see and change: as structs in compiled code, and as `World` in Python."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine import streams
from fccma2b_env.jit.calls import as_struct_method, call_method, text_as_numbers
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import (
    Floats,
    Floats2D,
    Floats3D,
    InPython,
    Ints,
    Key,
    ReadFlags2D,
    ReadFloats2D,
    ReadFloats3D,
    ReadInts,
)
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem


class _World(Struct):
    """What every method gets. Names with an underscore are not for payoffs."""

    local: ReadFlags2D
    _deciders: Ints  # signed, so that arithmetic on them means the same in Python
    _n_deciders: int
    _slot: int
    _horizon: int
    _state: Ints
    _key: Key
    _n_draws: int
    _totals: Floats
    _metric_keys: ReadInts
    _metric_names: InPython[tuple[str, ...]]

    def add(self, name: str, value: float) -> None:
        """In Python. Compiled code calls `_add`."""
        if name not in self._metric_names:
            raise ValueError(
                f"world.add got {name!r}, which the payoff's metrics do not declare. Give its "
                f'class metrics = {{{name!r}: "higher"}}, or "lower".'
            )
        if not math.isfinite(value):
            raise ValueError(f"world.add got a value for {name!r} that is not finite.")
        self._totals[self._metric_names.index(name)] += value

    def _refuse_adding(self, _key: int, *name: int) -> None:
        self.add(bytes(name).decode(), np.nan)

    @property
    def slot(self) -> int:
        return self._slot

    @property
    def deciders(self) -> ReadInts:
        return self._deciders[: self._n_deciders]

    @property
    def n_arms(self) -> int:
        return self.local.shape[1]

    @property
    def n_agents(self) -> int:
        return len(self.local)

    @property
    def horizon(self) -> int:
        return self._horizon


class ShowWorld(_World):
    """The world of `start` and `show`."""

    means: Floats2D
    features: Floats3D


class RedirectWorld(_World):
    """The world of `redirect`."""

    means: ReadFloats2D
    features: ReadFloats3D
    arms: Ints


class PayWorld(_World):
    """The world of `pay`."""

    means: ReadFloats2D
    features: ReadFloats3D
    arms: ReadInts
    rewards: Floats
    regrets: Floats
    observed: Floats
    signals: Floats
    known_rewards: Floats


@as_struct_method("add")
def _add(world: Any, name: str, value: float) -> None:
    numbers = text_as_numbers(name)
    for metric in range(len(world._metric_keys)):
        if world._metric_keys[metric] == numbers[0] and math.isfinite(value):
            world._totals[metric] += value
            return
    call_method(world, "_refuse_adding", numbers)


@inlined
def open_world(world: Any, key: Any, slot: int, deciders: Any) -> None:
    """`key` is that of the method's draws."""
    world._slot = slot
    world._n_deciders = len(deciders)
    world._key = streams.in_slot(key, slot)
    world._n_draws = 0
    for turn in range(len(deciders)):
        world._deciders[turn] = deciders[turn]


@kernel
def _draw(world: Any, is_normal: bool, out: Floats) -> None:
    draw_key = world._key
    first = world._n_draws
    for position in range(len(out)):
        if is_normal:
            out[position] = streams.normal(draw_key, first + 2 * position)
        else:
            out[position] = streams.uniform(draw_key, first + position)
    world._n_draws += len(out) * (2 if is_normal else 1)


class World:
    """What a payoff's methods are given. In `pay`, an agent that does not decide has the arm −1,
    NaN in `observed` and `known_rewards`, and 0 in the other three.

    Attributes:
        slot: From 1; 0 in `start`.
        deciders: The agents that decide in this slot, in index order.
        local: M×K, true where the arm is local to the agent.
        problem: In `start` only.
        means: M×K, from which the engine draws rewards and measures gaps. `start` and `show` may
            write them, and they keep their values.
        features: M×K×`n_features`, which agents see. They are written likewise.
        arms: In `redirect`, each agent's choice, which it may change. In `pay`, the arm pulled.
        rewards: In `pay`, what each pull earns. It arrives as the usual draw.
        regrets: In `pay`, what each pull loses. It arrives as the usual gap.
        observed: In `pay`, what each agent learns and shares; NaN is nothing. It arrives as the
            draw, or as NaN for an external arm.
        signals: In `pay`, each agent's `last_signal`. It arrives as 0.
        known_rewards: In `pay`, what each agent can tell that its pull earned, from what it
            observes and its signal. The reward "masked" pays that. It arrives as NaN, for which
            it pays the observed value, or else the stand-in.
    """

    slot: int
    n_arms: int
    n_agents: int
    horizon: int
    deciders: NDArray[np.int64]
    local: NDArray[np.bool_]
    problem: Problem
    means: NDArray[np.float64]
    features: NDArray[np.float64]
    arms: NDArray[np.int64]
    rewards: NDArray[np.float64]
    regrets: NDArray[np.float64]
    observed: NDArray[np.float64]
    signals: NDArray[np.float64]
    known_rewards: NDArray[np.float64]

    def __init__(self, world: _World, method: str, **more: Any) -> None:
        # With the last two, compiled functions such as `random_uniform` take it for the struct.
        kind = world._numba_type_
        address = world.address
        vars(self).update(more, _world=world, _method=method, _numba_type_=kind, address=address)

    def __reduce__(self) -> Any:
        raise TypeError("A world holds for one call, so a payoff must not keep it.")

    def add(self, name: str, value: float) -> None:
        """Add to the total of one of the payoff's `metrics`."""
        self._world.add(name, value)

    def uniform(self, size: int | tuple[int, ...] | None = None) -> Any:
        """A draw from [0, 1), or an array of them. It depends only on the seed, the slot, the
        method and the number of draws before it, so every policy meets the same luck."""
        return self._draws(size, is_normal=False)

    def normal(self, size: int | tuple[int, ...] | None = None) -> Any:
        """The same from the standard normal distribution."""
        return self._draws(size, is_normal=True)

    def _draws(self, size: Any, is_normal: bool) -> Any:
        out = np.empty(() if size is None else size)
        _draw(self._world, is_normal, out.reshape(-1))
        return out.item() if size is None else out

    def __getattr__(self, name: str) -> Any:
        fields = self._numba_type_.fields
        if name not in fields:
            valid = [each for each in fields if each[0] != "_"]
            raise AttributeError(checks.unknown(f"field of world in {self._method}:", name, valid))
        value = getattr(self._world, name)
        is_read_only = isinstance(value, np.ndarray) and not fields[name][0].mutable
        return checks.frozen(value.view()) if is_read_only else value

    def __setattr__(self, name: str, value: Any) -> None:
        """An array is filled, since the engine would not see a new one."""
        if name == "_n_draws":  # by `random_uniform`, in the debug mode
            self._world._n_draws = value
            return
        target = getattr(self, name)
        if not (isinstance(target, np.ndarray) and target.flags.writeable):
            raise AttributeError(f"world.{name} cannot be written in {self._method}.")
        if np.shape(value) not in ((), target.shape):
            raise ValueError(f"world.{name} has the shape {target.shape}; got {np.shape(value)}.")
        target[...] = value
