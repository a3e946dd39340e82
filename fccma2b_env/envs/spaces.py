"""The Gymnasium spaces of observations and actions."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from fccma2b_env.engine.observation import ObservationSpec
from fccma2b_env.engine.spec import n_send_choices
from fccma2b_env.problem.problem import Problem


def n_true_means(problem: Problem) -> int:
    """In the state: a row for each agent, if their means can differ."""
    may_differ = any(each.means_may_differ for each in problem.alternatives)
    return problem.n_arms * (problem.n_agents if may_differ else 1)


def _true_means_span(problem: Problem) -> tuple[float, float]:
    for each in problem.alternatives:
        given = [means for means in (each.means, *each.changes.values()) if means is not None]
        is_outside = any(means.min() < 0 or means.max() > 1 for means in given)
        if is_outside or (each.gaussian_sd and each.means_may_differ):
            return -math.inf, math.inf
    return 0, 1


def state_space(spec: ObservationSpec) -> spaces.Box:
    """The true means, and then each agent's flat observation."""
    low, high = _true_means_span(spec.problem)
    means = np.tile([[low], [high]], n_true_means(spec.problem))
    observations = np.tile(spec.bounds(), spec.problem.n_agents)
    bounds = np.hstack([means, observations], dtype=np.float32)
    return spaces.Box(bounds[0], bounds[1], dtype=np.float32)


def observation_space(spec: ObservationSpec) -> spaces.Space[Any]:
    if not spec.is_dict:
        low, high = spec.bounds()
        return spaces.Box(low, high, dtype=np.float32)
    boxes: list[tuple[str, spaces.Space[Any]]] = [
        (part.name, spaces.Box(*spec.span_of(part), spec.shape_of(part), part.dtype))
        for part in spec.parts
    ]
    return spaces.Dict(boxes)  # given as pairs, the parts keep their order


def action_space(spec: ObservationSpec, action_mode: str) -> spaces.Space[Any]:
    problem = spec.problem
    n_options = 1 + (spec.n_symbols or 1)
    if action_mode == "arm":
        return spaces.Discrete(problem.n_arms)
    return spaces.MultiDiscrete(
        [problem.n_arms] + [n_options] * n_send_choices(action_mode, problem.n_agents)
    )
