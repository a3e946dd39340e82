"""Random draws for compiled code, from the agent's or the payoff's own stream."""

from typing import Any

from fccma2b_env.engine import streams
from fccma2b_env.engine.view import View
from fccma2b_env.engine.world import World
from fccma2b_env.jit.compiling import inlined


@inlined
def reserve_draws(view: View | World, count: int) -> tuple[Any, int]:
    """This decision's key, and the first of `count` unused draw numbers."""
    number = view._n_draws
    view._n_draws = number + count
    return view._key, number


@inlined
def random_uniform(view: View | World) -> float:
    """A draw from [0, 1)."""
    key, number = reserve_draws(view, 1)
    return streams.uniform(key, number)


@inlined
def random_below(view: View | World, count: int) -> int:
    """A whole number from 0 to count − 1."""
    if not count >= 1:
        raise ValueError("random_below needs a count of at least 1.")
    key, number = reserve_draws(view, 1)
    return streams.below(key, number, count)


@inlined
def random_normal(view: View | World) -> float:
    """A standard normal draw."""
    key, number = reserve_draws(view, 2)
    return streams.normal(key, number)


@inlined
def random_beta(view: View | World, a: float, b: float) -> float:
    """A draw from Beta(a, b), for finite a and b above 0."""
    if not (0 < a < 1e300 and 0 < b < 1e300):
        raise ValueError("random_beta needs a and b above 0.")
    key, number = reserve_draws(view, 2 * streams.DRAWS_PER_GAMMA)
    return streams.beta(key, number, float(a), float(b))
