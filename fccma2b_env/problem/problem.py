"""A problem: the frozen, validated settings from which each episode's instance is drawn."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks, topology
from fccma2b_env.problem.description import describe
from fccma2b_env.problem.instance import Instance, draw_instance
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.outcomes import Outcomes
from fccma2b_env.problem.settings import CHECKS, agreed_size, check_names, checked_settings

_DEFAULTS = {
    "delay_spread": 0,
    "jitter": 0,
    "sharing": "immediate",
    "loss": 0.0,
    "noise": 0.0,
    "message_cost": 0.0,
    "notes": (),
}
_LARGEST_LISTED = 20_000  # in JSON, a larger array stands as its digest


class Problem:
    """The settings of an FC-CMA2B problem, given as keywords and read as attributes.

    Example:
        >>> Problem(means=[0.9, 0.7, 0.5], local_arms=[[0], [1, 2]], periods=[1, 3]).n_agents
        2

    Attributes:
        n_arms: K. Inferred from explicit values, else 100.
        n_agents: M. Inferred from explicit values, else 10.
        arms_per_agent: Size of generated local sets; 30% of the arms, or more to cover them all.
        horizon: T. The schedule's length, else 30,000.
        means: One per arm, in [0, 1]. If None, each episode draws them uniformly.
        local_arms: One list of arms per agent. If None, each episode draws them.
        periods: Slots between an agent's decisions; one value, or one per agent.
        rates: Decisions per slot, in place of periods.
        activation: "periodic", or "random" to decide with the rate as probability.
        schedule: M×T probabilities of deciding, in place of periods or rates.
        delay: Slots that a message takes; one value, or a matrix [sender][receiver].
        delay_spread: Each pair's delay is drawn once from delay ± this.
        jitter: Each message's delay changes by a whole number from ± this.
        network: "ring", "line", "star", "complete", a NetworkX graph or a list of links.
        link_delay: Delay of links without their own, or the edge attribute that holds it.
        sharing: "immediate", "none", "periodic", "doubling" or "on-demand".
        sharing_period: Slots between periodic batches, 100 by default.
        loss: Probability that a message is lost.
        noise: Standard deviation of the noise on shared values.
        message_cost: What a sender's reward is charged for each message.
        malicious: {agent index: "flip", "random" or "promote"}.
        reward_distribution: "bernoulli", "beta" or "resample".
        beta_concentration: a + b of Beta rewards, 10 by default.
        outcomes: Each arm's recorded outcomes, for resampling; they fix the means.
        notes: Sentences for `describe`, such as where the figures come from.
    """

    n_arms: int
    n_agents: int
    arms_per_agent: int | None
    horizon: int
    means: NDArray[np.float64] | None
    local_arms: tuple[tuple[int, ...], ...] | None
    arm_labels: tuple[str, ...]
    agent_labels: tuple[str, ...]
    periods: NDArray[np.int64] | None
    rates: NDArray[np.float64]
    activation: str
    schedule: NDArray[np.float64] | None
    delay: int | NDArray[np.int64] | None
    delay_spread: int
    jitter: int
    network: str | Mapping[str, Any] | None
    link_delay: int
    sharing: str
    sharing_period: int
    loss: float
    noise: float
    message_cost: float
    malicious: Mapping[int, str]
    reward_distribution: str
    beta_concentration: float
    outcomes: tuple[Outcomes, ...] | None
    notes: tuple[str, ...]
    _given: dict[str, Any]

    def __init__(self, **settings: Any) -> None:
        given = checked_settings(settings)
        resolved = vars(self)
        resolved.update(dict.fromkeys(CHECKS) | _DEFAULTS | given, _given=given)
        resolved.update(_arms(given))
        resolved.update(_agents(given))
        resolved.update(_local_sets(given, self.arm_labels, self.n_agents))
        resolved.update(_timing(given, self.n_agents))
        resolved.update(_messages(given, self.n_agents))
        if self.network is not None:
            _ = self.delays  # so that a bad link is refused now

    def replace(self, **settings: Any) -> "Problem":
        """A copy with other settings. None drops one, and what was inferred is inferred again."""
        check_names(settings)
        kept = dict(self._given)
        for one, other in (("periods", "rates"), ("rates", "periods")):
            if settings.get(one) is not None:
                kept.pop(other, None)
        return Problem(**kept | settings) if settings else self

    def instance(self, seed: int) -> Instance:
        """The ground truth of the episode with this seed."""
        return draw_instance(self, seed)

    def describe(self) -> str:
        """A few lines on the arms, the gaps, who holds what, the rates and the messages."""
        return describe(self)

    @cached_property
    def delays(self) -> NDArray[np.float64]:
        """Delays [sender][receiver] before spread and jitter; infinite where no route exists."""
        if self.network is not None:
            return checks.frozen(
                topology.route_delays(self.network, self.link_delay, self.n_agents)
            )
        require_memory(8 * self.n_agents**2, "The delay matrix", "Use fewer agents.")
        delays = np.full((self.n_agents, self.n_agents), self.delay, dtype=np.float64)
        np.fill_diagonal(delays, 0)
        return checks.frozen(delays)

    def _as_json(self) -> dict[str, Any]:
        """The given settings as JSON values."""
        return {name: _plain(value) for name, value in self._given.items()}

    @cached_property
    def _digest(self) -> str:
        """Equal for problems with equal settings, given or inferred. Notes do not count."""
        resolved = {name: _plain(getattr(self, name)) for name in CHECKS if name != "notes"}
        return hashlib.sha256(json.dumps(resolved).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise FrozenInstanceError(f"A Problem is frozen. Use problem.replace({name}=...).")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {"given": self._given}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Problem.__init__(self, **state["given"])

    def __repr__(self) -> str:
        listed = (f"{name}={checks.shown(value)}" for name, value in self._given.items())
        return f"Problem({', '.join(listed)})"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.size <= _LARGEST_LISTED:
            return value.tolist()
        return {"shape": value.shape, "sha256": hashlib.sha256(value.data).hexdigest()}
    if isinstance(value, Outcomes):
        digest = hashlib.sha256(value.values.data)
        digest.update(value.counts.data)
        return {"mean": value.mean, "sha256": digest.hexdigest()}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _lengths(given: Mapping[str, Any], *names: str) -> dict[str, int]:
    return {name: len(given[name]) for name in names if checks.is_listing(given.get(name))}


def _arms(given: Mapping[str, Any]) -> dict[str, Any]:
    n_arms = agreed_size("n_arms", given, _lengths(given, "means", "outcomes", "arm_labels"))
    if n_arms is None:
        n_arms = 1 + max((arms[-1] for arms in given.get("local_arms", ()) if arms), default=99)
    means, distribution = given.get("means"), "bernoulli"
    if "outcomes" in given:
        means = checks.frozen(np.array([arm.mean for arm in given["outcomes"]]))
        distribution = "resample"
    return {
        "n_arms": n_arms,
        "means": means,
        "arm_labels": given.get("arm_labels") or tuple(map(str, range(n_arms))),
        "reward_distribution": given.get("reward_distribution", distribution),
        "beta_concentration": given.get("beta_concentration", 10.0),
    }


def _agents(given: Mapping[str, Any]) -> dict[str, Any]:
    sizes = _lengths(given, "local_arms", "periods", "rates", "schedule", "delay", "agent_labels")
    graph = given["network"] if isinstance(given.get("network"), Mapping) else {}
    nodes = graph.get("nodes")
    if nodes is not None:
        sizes["network"] = len(nodes)
    n_agents = agreed_size("n_agents", given, sizes)
    if n_agents is None:
        n_agents = 1 + max((max(link[:2]) for link in graph.get("links", ())), default=9)
    if nodes == tuple(map(str, range(n_agents))):
        nodes = None
    names = given.get("agent_labels") or nodes or tuple(f"agent_{i}" for i in range(n_agents))
    return {"n_agents": n_agents, "agent_labels": names}


def _local_sets(given: Mapping[str, Any], labels: tuple[str, ...], n_agents: int) -> dict[str, Any]:
    n_arms, size = len(labels), given.get("arms_per_agent")
    if "local_arms" not in given:
        least = -(-n_arms // n_agents)
        if size is not None and not least <= size <= n_arms:
            raise ValueError(
                f"arms_per_agent must be from {least} to {n_arms}, so that {n_agents} agents hold "
                f"all {n_arms} arms; got {size}."
            )
        return {"arms_per_agent": size or max(least, -(-3 * n_arms // 10))}

    sets = given["local_arms"]
    for agent, arms in enumerate(sets):
        if arms and arms[-1] >= n_arms:
            raise ValueError(
                f"local_arms[{agent}] has arm {arms[-1]}, but the arms are 0 to {n_arms - 1}."
            )
    for arm in sorted(set(range(n_arms)).difference(*sets)):
        label = f" ({labels[arm]!r})" if labels[arm] != str(arm) else ""
        raise ValueError(
            f"local_arms leaves arm {arm}{label} local to nobody. Give it to an agent."
        )
    sizes = {len(arms) for arms in sets}
    if size is not None and sizes != {size}:
        raise ValueError(f"arms_per_agent is {size}, but local_arms has sizes {sorted(sizes)}.")
    return {"arms_per_agent": sizes.pop() if len(sizes) == 1 else None}


def _timing(given: Mapping[str, Any], n_agents: int) -> dict[str, Any]:
    if "schedule" in given:
        schedule = given["schedule"]
        return {
            "horizon": agreed_size("horizon", given, {"schedule": schedule.shape[1]}),
            "activation": "random",
            "rates": checks.frozen(schedule.mean(axis=1)),
        }
    if "rates" in given:
        periods, rates = None, np.full(n_agents, given["rates"], dtype=np.float64)
    else:
        periods = checks.frozen(np.full(n_agents, given.get("periods", 1), dtype=np.int64))
        rates = 1 / periods
    return {
        "horizon": given.get("horizon", 30_000),
        "activation": given.get("activation", "periodic"),
        "periods": periods,
        "rates": checks.frozen(rates),
    }


def _messages(given: Mapping[str, Any], n_agents: int) -> dict[str, Any]:
    malicious, network = given.get("malicious", {}), given.get("network")
    if malicious and max(malicious) >= n_agents:
        raise ValueError(
            f"malicious names agent {max(malicious)}, but the agents are 0 to {n_agents - 1}."
        )
    return {
        "delay": given.get("delay", 0) if network is None else None,
        "network": MappingProxyType(network) if isinstance(network, dict) else network,
        "link_delay": given.get("link_delay", 1),
        "sharing_period": given.get("sharing_period", 100),
        "malicious": MappingProxyType(malicious),
    }
