"""Every setting of a problem: its name, its own check, and which others it rules out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_AGENTS, MAX_ARMS, MAX_SLOTS, size_text
from fccma2b_env.problem.outcomes import checked_outcomes
from fccma2b_env.problem.topology import plain_network

SHARING = ("immediate", "none", "periodic", "doubling", "on-demand")
ATTACKS = ("flip", "random", "promote")
DISTRIBUTIONS = ("bernoulli", "beta", "resample")


def _size(setting: str, value: Any, limit: int, bytes_each: int, beside: str) -> int:
    size = checks.whole(setting, value, 1)
    if size > limit:
        raise ValueError(
            f"{setting} is {size:,}, above the limit of {limit:,}. "
            f"That would take about {size_text(size * bytes_each)} {beside}."
        )
    return size


def _periods(setting: str, value: Any) -> Any:
    if checks.is_listing(value):
        return checks.array(setting, value, 1, 1, MAX_SLOTS, integral=True)
    return checks.whole(setting, value, 1, MAX_SLOTS)


def _rates(setting: str, value: Any) -> Any:
    many = checks.is_listing(value)
    rates = checks.array(setting, value, 1, 0, 1) if many else checks.real(setting, value, 0, 1)
    if np.any(rates == 0):
        raise ValueError(f"rates must be above 0 and at most 1; got {checks.shown(value)}.")
    return rates


def _delay(setting: str, value: Any) -> Any:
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


def _local_arms(setting: str, value: Any) -> tuple[tuple[int, ...], ...]:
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


def _malicious(setting: str, value: Any) -> dict[int, str]:
    if not isinstance(value, Mapping):
        raise ValueError(
            f"malicious must map agent indices to attacks, as in {{0: 'flip'}}; "
            f"got {checks.shown(value)}."
        )
    attacks = {}
    for agent, attack in value.items():
        # The keys of a TOML table are text.
        index = int(agent) if isinstance(agent, str) and agent.isdecimal() else agent
        index = checks.whole("An agent in malicious", index, 0)
        attacks[index] = checks.choice("malicious attack", attack, ATTACKS)
    return dict(sorted(attacks.items()))


def _outcomes(setting: str, value: Any) -> Any:
    arms = checks.listing(setting, value, "recorded outcomes, one list per arm")
    return tuple(checked_outcomes(f"{setting}[{arm}]", given) for arm, given in enumerate(arms))


_slots = partial(checks.whole, low=0, high=MAX_SLOTS)

CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "n_arms": partial(_size, limit=MAX_ARMS, bytes_each=100, beside="for each agent"),
    "n_agents": partial(_size, limit=MAX_AGENTS, bytes_each=100, beside="for each arm"),
    "arms_per_agent": partial(checks.whole, low=1),
    "horizon": partial(checks.whole, low=1, high=MAX_SLOTS),
    "means": partial(checks.array, ndim=1, low=0, high=1),
    "local_arms": _local_arms,
    "arm_labels": checks.labels,
    "agent_labels": checks.labels,
    "periods": _periods,
    "rates": _rates,
    "activation": partial(checks.choice, valid=("periodic", "random")),
    "schedule": partial(checks.array, ndim=2, low=0, high=1),
    "delay": _delay,
    "delay_spread": _slots,
    "jitter": _slots,
    "network": lambda _, value: value,  # checked last, since it reads other settings
    "link_delay": _slots,
    "sharing": partial(checks.choice, valid=SHARING),
    "sharing_period": partial(checks.whole, low=1, high=MAX_SLOTS),
    "loss": partial(checks.real, low=0, high=1),
    "noise": partial(checks.real, low=0, high=10**6),
    "message_cost": partial(checks.real, low=0),
    "malicious": _malicious,
    "reward_distribution": partial(checks.choice, valid=DISTRIBUTIONS),
    "beta_concentration": partial(checks.real, low=0.01, high=10**9),
    "outcomes": _outcomes,
    "notes": lambda name, value: tuple(map(str, checks.listing(name, value, "sentences"))),
}

_EXCLUSIVE = (
    ("periods", "rates", "a rate is one over a period"),
    ("schedule", "periods", "a schedule already says when agents decide"),
    ("schedule", "rates", "a schedule already says when agents decide"),
    ("network", "delay", "a network's delays follow from link_delay"),
    ("means", "outcomes", "the means follow from the outcomes"),
)


def check_names(names: Any) -> None:
    for name in names:
        if name not in CHECKS:
            raise TypeError(checks.unknown("setting", name, CHECKS))


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, each valid and in its plain form. None means not given."""
    check_names(settings)
    given = {name: settings[name] for name in CHECKS if settings.get(name) is not None}
    attribute = None
    if isinstance(given.get("link_delay"), str) and hasattr(given.get("network"), "is_directed"):
        attribute = given.pop("link_delay")
    given = {name: CHECKS[name](name, value) for name, value in given.items()}
    if "network" in given:
        given["network"] = plain_network(given["network"], attribute, given.get("agent_labels"))
    _refuse_contradictions(given)
    return given


def _refuse_contradictions(given: Mapping[str, Any]) -> None:
    for one, other, reason in _EXCLUSIVE:
        if one in given and other in given:
            raise ValueError(f"Give {one} or {other}, not both: {reason}.")
    distribution = given.get("reward_distribution")
    needs = (
        ("link_delay", "network" in given, "a network"),
        ("sharing_period", given.get("sharing") == "periodic", "sharing='periodic'"),
        ("beta_concentration", distribution == "beta", "reward_distribution='beta'"),
        ("schedule", given.get("activation") != "periodic", "activation='random'"),
    )
    for setting, met, needed in needs:
        if setting in given and not met:
            raise ValueError(f"{setting} has no meaning without {needed}.")
    if distribution == "resample" and "outcomes" not in given:
        raise ValueError("reward_distribution='resample' needs outcomes, one list per arm.")


def agreed_size(setting: str, given: Mapping[str, Any], sizes: dict[str, int]) -> int | None:
    """The one size that a setting and the lengths of others imply, if any does."""
    if setting in given:
        sizes = {setting: given[setting], **sizes}
    if not sizes:
        return None
    (first, size), *others = sizes.items()
    for other, other_size in others:
        if other_size != size:
            raise ValueError(
                f"{first} and {other} disagree on {setting}: the lengths or values are "
                f"{size:,} and {other_size:,}. Set both to match."
            )
    return CHECKS[setting](setting if first == setting else f"{setting} (from {first})", size)
