"""The field's main models of what pulls pay. Each is one file, on the interface that users have."""

from fccma2b_env.payoffs.collisions import Collisions
from fccma2b_env.payoffs.drift import Drift
from fccma2b_env.payoffs.linear import Linear
from fccma2b_env.payoffs.matching import Matching
from fccma2b_env.payoffs.reward_table import RewardTable

__all__ = ["Collisions", "Drift", "Linear", "Matching", "RewardTable"]

for _name in __all__:  # pickles name them so, and their files are free to move
    globals()[_name].__module__ = __name__
