"""The arms that agents in Python have planned, which the engine then pulls for them."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import GROWS, Ints, array_type, as_int
from fccma2b_env.jit.structs import Struct


class Plans(Struct):
    """Each agent has a stretch of `arms`, round which it goes until no pulls are left."""

    arms: Annotated[Any, array_type(np.int64), GROWS]
    n_used: int
    # By agent.
    pulls_left: Ints
    first: Ints
    length: Ints
    room: Ints
    position: Ints


def new_plans(n_agents: int) -> Plans:
    names = ("pulls_left", "first", "length", "room", "position")
    by_agent = {name: np.zeros(n_agents, dtype=np.int64) for name in names}
    return Plans(arms=np.empty(0, dtype=np.int64), **by_agent)


def start_plan(plans: Plans, agent: int, arms: NDArray[np.int64], n_pulls: int) -> None:
    """The arms must be valid, and there must be some."""
    if len(arms) > plans.room[agent]:
        plans.first[agent] = plans.n_used
        plans.room[agent] = 2 * len(arms)
        plans.n_used += 2 * len(arms)
        if plans.n_used > len(plans.arms):
            plans.arms = np.resize(plans.arms, 2 * plans.n_used)
    plans.arms[plans.first[agent] :][: len(arms)] = arms
    plans.length[agent] = len(arms)
    plans.position[agent] = 0
    plans.pulls_left[agent] = n_pulls


@inlined
def planned_arm(plans: Plans, agent: int) -> int:
    return as_int(plans.arms[np.uint64(plans.first[agent] + plans.position[agent])])


@inlined
def take_planned_arm(plans: Plans, agent: int) -> int:
    arm = planned_arm(plans, agent)
    following = plans.position[agent] + 1
    plans.position[agent] = following if following < plans.length[agent] else 0
    plans.pulls_left[agent] -= 1
    return arm
