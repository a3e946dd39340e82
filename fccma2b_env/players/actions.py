"""The one check of an action that comes from Python."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.episode import Episode
from fccma2b_env.engine.spec import agent_name, n_send_choices
from fccma2b_env.policy.contract import invalid_arm
from fccma2b_env.problem import checks


def set_action(episode: Episode, agent: int, action: object, action_mode: str) -> None:
    """Choose a deciding agent's action for this slot, or raise."""
    n_agents, n_arms = episode.pulls.shape
    if action_mode == "arm":
        arm = action
        if (
            type(arm) is not int
            and hasattr(arm, "item")
            and math.prod(getattr(arm, "shape", [0])) == 1
        ):
            arm = arm.item()
        if not isinstance(arm, int) or isinstance(arm, bool) or not 0 <= arm < n_arms:
            raise invalid_arm(agent_name(agent), action, n_arms, episode.clock.slot)
        episode.actions[agent] = arm
        return
    count = n_send_choices(action_mode, n_agents)
    given = _as_integers(action)
    are_valid = all(0 <= choice <= episode.highest_choices[agent] for choice in given[1:])
    if len(given) != 1 + count or not 0 <= given[0] < n_arms or not are_valid:
        raise invalid_masked_action(agent_name(agent), action, action_mode, episode)
    episode.actions[agent] = given[0]
    episode.send_choices[agent, :count] = given[1:]


def _as_integers(action: Any) -> list[int]:
    try:
        values = np.asarray(action)
    except (TypeError, ValueError):
        return []
    return values.ravel().tolist() if values.dtype.kind in "iu" else []


def invalid_masked_action(who: str, action: Any, action_mode: str, episode: Episode) -> ValueError:
    n_agents, n_arms = episode.pulls.shape
    send_choices = "0 or 1"
    if action_mode == "signal":
        send_choices = f"a symbol from 1 to {episode.highest_choices.max()}, or 0 for silence"
    if action_mode == "address":
        send_choices += f" for each of the {n_agents} agents"
    return ValueError(
        f"{who} chose {checks.shown(action)} in slot {episode.clock.slot}, which is not a valid "
        f"action: with action_mode={action_mode!r} it is an arm from 0 to {n_arms - 1}, "
        f"then {send_choices}."
    )
