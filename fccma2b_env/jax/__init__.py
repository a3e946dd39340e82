"""The environment in pure JAX, for `jit`, `vmap` and `scan`. It needs the extra "jax".

It is the one place where the model's rules are written a second time, and a test holds it to the
engine. Train here, and take scores from the engine, through `as_policy`.
"""

import importlib.util

if importlib.util.find_spec("jax") is None:
    raise ImportError('fccma2b_env.jax needs JAX. In a clone, run: pip install ".[jax]"')

from fccma2b_env.jax.env import JaxBandit, make
from fccma2b_env.jax.policy import JaxPolicy, as_policy
from fccma2b_env.jax.state import State

__all__ = ["JaxBandit", "JaxPolicy", "State", "as_policy", "make"]
