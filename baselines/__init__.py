"""Algorithms to compare against, one in each file. Their names are listed in `pyproject.toml`."""

from baselines.aae_aae import AAEAAE
from baselines.aae_lcb import AAELCB
from baselines.co_ucb import COUCB
from baselines.uniform import Random

__all__ = ["AAEAAE", "AAELCB", "COUCB", "Random"]
