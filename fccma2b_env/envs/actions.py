"""The one check of an action that comes from Python."""

from typing import Any

import numpy as np

from fccma2b_env.policy.contract import invalid_arm


def agent_name(index: int) -> str:
    return f"agent_{index}"


def as_arm(action: Any, agent: int, n_arms: int, slot: int) -> int:
    """An arm from an integer, or from an array or tensor that holds one."""
    arm = action
    if type(arm) is not int and hasattr(arm, "item") and np.prod(getattr(arm, "shape", 0)) == 1:
        arm = arm.item()
    if not isinstance(arm, int) or isinstance(arm, bool) or not 0 <= arm < n_arms:
        raise invalid_arm(agent_name(agent), action, n_arms, slot)
    return arm
