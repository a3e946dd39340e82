"""The settings that follow from others, such as the number of arms from the means."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from fccma2b_env.problem import checks, payoff_setting
from fccma2b_env.problem.naming import BY_PAIR
from fccma2b_env.problem.settings import SETTINGS


def resolved_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting: as inferred, else as given, else its default."""
    given = {**given, **_implied_by_payoff(given)}
    resolved = {name: given.get(name, setting.default) for name, setting in SETTINGS.items()}
    resolved |= _arms(given) | _agents(given)
    n_agents = resolved["n_agents"]
    _refuse_unknown_agents(given, n_agents)
    resolved |= _local_sets(given, resolved["arm_labels"], n_agents)
    resolved |= _timing(given, n_agents)
    if "network" in given:
        resolved["delay"] = None
    if "payoff" in given:
        resolved["payoff"] = payoff_setting.built(given["payoff"])
    return {
        name: MappingProxyType(value) if isinstance(value, dict) else value
        for name, value in resolved.items()
    }


def _implied_by_payoff(given: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(payoff := given.get("payoff"), "implied_settings"):
        return {}
    assert payoff is not None
    implied = {
        name: SETTINGS[name].check(name, value)
        for name, value in payoff.implied_settings().items()
        if value is not None
    }
    for labels in given.keys() & {"arm_labels", "agent_labels"}:  # which `naming` has matched
        implied.pop(labels, None)
    for name, value in implied.items():
        if name in given and not np.array_equal(given[name], value):
            raise ValueError(
                f"The payoff {type(payoff).__name__} fixes {name}={checks.shown(value)}; got "
                f"{checks.shown(given[name])}. Leave {name} out."
            )
    return implied


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))


def _agreed_size(setting: str, given: Mapping[str, Any], sizes: dict[str, int]) -> int | None:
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
    name = setting if first == setting else f"{setting} (from {first})"
    return SETTINGS[setting].check(name, size)


def _lengths(given: Mapping[str, Any], *names: str) -> dict[str, int]:
    return {name: len(given[name]) for name in names if checks.is_listing(given.get(name))}


def _arms(given: Mapping[str, Any]) -> dict[str, Any]:
    sizes = _lengths(given, "means", "outcomes", "arm_labels")
    changes = given.get("changes", {})
    if "means" in given:
        sizes["means"] = given["means"].shape[-1]
    sizes |= {f"changes[{slot}]": len(means) for slot, means in changes.items()}
    n_arms = _agreed_size("n_arms", given, sizes)
    if n_arms is None:
        n_arms = 1 + max((arms[-1] for arms in given.get("local_arms", ()) if arms), default=99)
    arms = {"n_arms": n_arms, "arm_labels": given.get("arm_labels") or _numbered("", n_arms)}
    if 1 in changes:
        arms["means"] = changes[1]
    if "outcomes" in given:
        arms["means"] = checks.frozen(np.array([arm.mean for arm in given["outcomes"]]))
        arms["reward_distribution"] = given.get("reward_distribution", "resample")
    return arms


def _agents(given: Mapping[str, Any]) -> dict[str, Any]:
    sizes = _lengths(given, "local_arms", "periods", "rates", "schedule", *BY_PAIR, "agent_labels")
    if np.ndim(given.get("means", ())) == 2:
        sizes["means"] = len(given["means"])
    graph = given["network"] if isinstance(given.get("network"), Mapping) else {}
    nodes = graph.get("nodes")
    if nodes is not None:
        sizes["network"] = len(nodes)
    n_agents = _agreed_size("n_agents", given, sizes)
    if n_agents is None:
        n_agents = 1 + max((max(link[:2]) for link in graph.get("links", ())), default=9)
    if nodes == _numbered("", n_agents):
        nodes = None
    names = given.get("agent_labels") or nodes or _numbered("agent_", n_agents)
    return {"n_agents": n_agents, "agent_labels": names}


def _local_sets(given: Mapping[str, Any], labels: tuple[str, ...], n_agents: int) -> dict[str, Any]:
    n_arms = len(labels)
    size = given.get("arms_per_agent")
    if size == "all":
        size = n_arms
    servers = set(given.get("servers", ()))
    if "local_arms" not in given:
        n_clients = n_agents - len(servers)
        least = -(-n_arms // n_clients)
        if size is not None and not least <= size <= n_arms:
            raise ValueError(
                f"arms_per_agent must be from {least} to {n_arms}, so that {n_clients} agents hold "
                f"all {n_arms} arms; got {size}."
            )
        return {"arms_per_agent": size or max(least, -(-3 * n_arms // 10))}

    sets = tuple(() if agent in servers else own for agent, own in enumerate(given["local_arms"]))
    for agent, arms in enumerate(sets):
        if arms and arms[-1] >= n_arms:
            raise ValueError(
                f"local_arms[{agent}] has arm {arms[-1]}, but the arms are 0 to {n_arms - 1}."
            )
    for arm in sorted(set(range(n_arms)).difference(*sets)):
        label = f" ({labels[arm]!r})" if labels[arm] != str(arm) else ""
        holder = "an agent that is no server" if servers else "an agent"
        raise ValueError(
            f"local_arms leaves arm {arm}{label} local to nobody. Give it to {holder}."
        )
    sizes = {len(arms) for agent, arms in enumerate(sets) if agent not in servers}
    if size is not None and sizes != {size}:
        raise ValueError(f"arms_per_agent is {size}, but local_arms has sizes {sorted(sizes)}.")
    return {"local_arms": sets, "arms_per_agent": sizes.pop() if len(sizes) == 1 else None}


def _timing(given: Mapping[str, Any], n_agents: int) -> dict[str, Any]:
    """A server's rate is 0."""
    servers = list(given.get("servers", ()))
    if "schedule" in given:
        schedule = given["schedule"]
        if servers:
            schedule = schedule.copy()
            schedule[servers] = 0
        return {
            "schedule": checks.frozen(schedule),
            "horizon": _agreed_size("horizon", given, {"schedule": schedule.shape[1]}),
            "activation": "random",
            "rates": checks.frozen(schedule.mean(axis=1)),
        }
    if "rates" in given:
        periods = None
        rates = np.full(n_agents, given["rates"], dtype=np.float64)
    else:
        periods = checks.frozen(np.full(n_agents, given.get("periods", 1), dtype=np.int64))
        rates = 1 / periods
    rates[servers] = 0
    return {"periods": periods, "rates": checks.frozen(rates)}


def _refuse_unknown_agents(given: Mapping[str, Any], n_agents: int) -> None:
    for name in ("malicious", "present", "servers"):
        if (last := max(given.get(name) or [0])) >= n_agents:
            raise ValueError(f"{name} names agent {last}, but the agents are 0 to {n_agents - 1}.")
    if len(given.get("servers", ())) == n_agents:
        raise ValueError(f"servers names all {n_agents} agents, so nobody would decide.")
