"""The routing model: what a path pays, and which gateways observe it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from fccma2b_env.problem import checks

_SLACK = 1.25  # the default deadline over the longest path, which then has a mean of 0.2


class Route(NamedTuple):
    """A simple path. Routes sort by length, then by their nodes' names."""

    length: float
    nodes: tuple[str, ...]

    @property
    def label(self) -> str:
        return " > ".join(self.nodes)


def checked_deadline(deadline: Any, routes: Sequence[Route]) -> float:
    longest = max(routes)
    if deadline is None:
        return _SLACK * longest.length or 1.0
    if checks.real("deadline", deadline, 0) <= longest.length:
        raise ValueError(
            f"deadline is {deadline:g}, but the path {longest.label} has length "
            f"{longest.length:g}. Give a larger deadline, in the links' unit, or fewer paths."
        )
    return float(deadline)


def routing_settings(
    routes: Sequence[Route], groups: Mapping[str, Collection[str]], deadline: float
) -> dict[str, Any]:
    """Settings in which a route pays 1 − latency/deadline.

    Latency/deadline is Beta distributed around length/deadline, so the mean is exact and no
    draw needs clipping.
    """
    holders = [_gateways(route, groups) for route in routes]
    return {
        "means": [1 - route.length / deadline for route in routes],
        "reward_distribution": "beta",
        "arm_labels": [route.label for route in routes],
        "agent_labels": list(groups),
        "local_arms": [
            [arm for arm, held_by in enumerate(holders) if gateway in held_by] for gateway in groups
        ],
    }


def _gateways(route: Route, groups: Mapping[str, Collection[str]]) -> set[str]:
    """The gateways with one of the route's links inside their group."""
    gateways = {
        gateway
        for gateway, nodes in groups.items()
        if any(one in nodes and other in nodes for one, other in pairwise(route.nodes))
    }
    if not gateways:  # every link joins two groups, and every arm needs an observer
        gateways = {g for g, nodes in groups.items() if not set(route.nodes).isdisjoint(nodes)}
    if not gateways:
        raise ValueError(
            f"The path {route.label} passes through none of the groups, so no gateway could "
            "observe it. Add one of its nodes to a group."
        )
    return gateways
