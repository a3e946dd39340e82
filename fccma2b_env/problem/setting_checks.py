"""The checks of the settings that take more than one number or name."""

from typing import Any

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_ARMS, MAX_SLOTS, size_text
from fccma2b_env.problem.outcomes import checked_outcomes
from fccma2b_env.problem.variant_checks import by_number

ATTACKS = ("flip", "random", "promote", "own")


def size(setting: str, value: Any, limit: int, beside: str) -> int:
    count = checks.whole(setting, value, 1)
    if count > 2**63:  # too large to describe
        checks.whole(setting, value, 1, limit)
    if count > limit:
        raise ValueError(
            f"{setting} is {count:,}, above the limit of {limit:,}. "
            f"That would take about {size_text(count * 100)} {beside}."
        )
    return count


def periods(setting: str, value: Any) -> Any:
    if checks.is_listing(value):
        return checks.array(setting, value, 1, 1, MAX_SLOTS, integral=True)
    return checks.whole(setting, value, 1, MAX_SLOTS)


def rates(setting: str, value: Any) -> Any:
    many = checks.is_listing(value)
    given = checks.array(setting, value, 1, 0, 1) if many else checks.real(setting, value, 0, 1)
    if np.any(given == 0):
        raise ValueError(f"rates must be above 0 and at most 1; got {checks.shown(value)}.")
    return given


def delay(setting: str, value: Any) -> Any:
    if not checks.is_listing(value):
        return checks.whole(setting, value, 0, MAX_SLOTS)
    if not all(map(checks.is_listing, value)):
        raise ValueError(
            f"delay must be one number or an M×M matrix; got {checks.shown(value)}. "
            "To compare several delays, use a study's sweep."
        )
    matrix = checks.numeric(setting, value, 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"delay must be one number or an M×M matrix; got shape {matrix.shape}.")
    np.fill_diagonal(matrix, 0)
    return checks.array(setting, matrix, 2, 0, MAX_SLOTS, integral=True)


def arms_per_agent(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.isalpha():
        return checks.choice(name, value, ["all"])
    return checks.whole(name, value, 1)


def local_arms(setting: str, value: Any) -> tuple[tuple[int, ...], ...]:
    sets = []
    for agent, arms in enumerate(checks.listing(setting, value, "arm lists, one per agent")):
        name = f"{setting}[{agent}]"
        listed = checks.listing(name, arms, "arm indices")
        own = sorted(checks.whole(f"An arm in {name}", arm, 0, MAX_ARMS - 1) for arm in listed)
        if len(set(own)) < len(own):
            raise ValueError(
                f"{name} repeats an arm: {checks.shown(own)}. List arms by index, once."
            )
        sets.append(tuple(own))
    return tuple(sets)


def malicious(setting: str, value: Any) -> dict[int, str]:
    return {
        agent: checks.choice("malicious attack", attack, ATTACKS)
        for agent, attack in by_number(setting, value, "{0: 'flip'}", "An agent", 0)
    }


def outcomes(setting: str, value: Any) -> Any:
    arms = checks.listing(setting, value, "recorded outcomes, one list per arm")
    return tuple(checked_outcomes(f"{setting}[{arm}]", given) for arm, given in enumerate(arms))


def notes(setting: str, value: Any) -> tuple[str, ...]:
    return tuple(map(str, checks.listing(setting, value, "sentences")))
