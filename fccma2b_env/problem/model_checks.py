"""The checks of the settings that make another model: agents' own means, and servers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_AGENTS, MAX_MEAN


def means(setting: str, value: Any) -> NDArray[np.float64]:
    """A list or a matrix. Its range depends on the rewards, and `refuse_bad_means` checks that."""
    is_matrix = checks.is_listing(value) and checks.is_listing(next(iter(value), None))
    return checks.frozen(checks.numeric(setting, value, 2 if is_matrix else 1))


def refuse_bad_means(given: Mapping[str, Any]) -> None:
    is_gaussian = given.get("reward_distribution") == "gaussian"
    low, high = (-MAX_MEAN, MAX_MEAN) if is_gaussian else (0, 1)
    named = {f"changes[{slot}]": own for slot, own in given.get("changes", {}).items()}
    if "means" in given:
        named["means"] = given["means"]
    for name, values in named.items():
        checks.array(name, values, values.ndim, low, high)


def servers(setting: str, value: Any) -> tuple[int, ...]:
    listed = checks.listing(setting, value, "agent indices, such as [0]")
    agents = sorted(checks.whole(f"An agent in {setting}", each, 0, MAX_AGENTS) for each in listed)
    if len(set(agents)) < len(agents):
        raise ValueError(f"{setting} repeats an agent: {checks.shown(agents)}.")
    return tuple(agents)


def with_servers_blanks_filled(given: Mapping[str, Any]) -> dict[str, Any]:
    """A server's entries are ignored, so they may be None, NaN, or a rate or period of 0."""
    filled = dict(given)
    agents = servers("servers", given.get("servers", ()))
    for name in ("periods", "rates", "local_arms", "means"):
        if not agents or not checks.is_listing(given.get(name)):
            continue
        entries = checks.listing(name, given[name], "entries, one per agent")
        row = next(filter(checks.is_listing, entries), ())
        if name == "means" and len(row) == 0:  # they are one for each arm
            continue
        filler = {"means": [0] * len(row), "local_arms": ()}.get(name, 1)
        for agent in agents:
            if agent < len(entries) and _is_blank(entries[agent]):
                entries[agent] = filler
        filled[name] = entries
    return filled


def _is_blank(entry: Any) -> bool:
    if checks.is_listing(entry):
        return all(item is None or item != item for item in entry)
    return entry is None or entry != entry or entry == 0
