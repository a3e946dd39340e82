"""Spaces with the members of JaxMARL's."""

import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class Discrete:
    """The whole numbers from 0 to n − 1."""

    shape: tuple[int, ...] = ()
    dtype = jnp.int32

    def __init__(self, n: int) -> None:
        self.n = n

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, (), 0, self.n, self.dtype)

    def contains(self, value: Array) -> Array:
        return jnp.logical_and(value >= 0, value < self.n)


class MultiDiscrete:
    """One whole number below each of some counts."""

    dtype = jnp.int32

    def __init__(self, num_categories: Sequence[int]) -> None:
        self.num_categories = jnp.array(num_categories)
        self.shape = (len(num_categories),)

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, self.shape, 0, self.num_categories, self.dtype)

    def contains(self, value: Array) -> Array:
        return jnp.all((value >= 0) & (value < self.num_categories))


class Box:
    """Arrays of floats between two bounds."""

    dtype = jnp.float32

    def __init__(self, low: ArrayLike, high: ArrayLike, shape: tuple[int, ...]) -> None:
        self.low = low
        self.high = high
        self.shape = shape

    def sample(self, key: Array) -> Array:
        return jax.random.uniform(key, self.shape, self.dtype, self.low, self.high)

    def contains(self, value: Array) -> Array:
        return jnp.all((value >= self.low) & (value <= self.high))


def classes() -> Any:
    """JaxMARL's wrappers ask for its own classes, so a program that has imported it gets those."""
    return sys.modules.get("jaxmarl.environments.spaces", sys.modules[__name__])
