"""Every setting of a problem, declared once."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks, naming, payoff_setting, topology, validation
from fccma2b_env.problem.assumptions import IN_WORDS, NOTHING, Assumption
from fccma2b_env.problem.declaring import Declared, FastPath, Setting, declarations
from fccma2b_env.problem.limits import (
    MAX_AGENTS,
    MAX_ARMS,
    MAX_MEAN,
    MAX_SLOTS,
    MAX_SYMBOLS,
    require_memory,
)
from fccma2b_env.problem.outcomes import Outcomes
from fccma2b_env.problem.validation import Spans

SHARING = ("immediate", "none", "periodic", "doubling", "on-demand")
CHANNELS = ("any", "symbols", "none")
SYMBOLS_ARE_PROMPT = "a symbol tells of the pull that the agent has just observed."
DISTRIBUTIONS = ("bernoulli", "beta", "resample", "gaussian")

_COMMON = FastPath.COMMON_KNOWLEDGE
_PLAIN = FastPath.PLAIN_DELIVERY
_SCHEDULED = "a schedule already says when agents decide"
_slots = partial(checks.whole, low=0, high=MAX_SLOTS)
_some_slots = partial(checks.whole, low=1, high=MAX_SLOTS)


def _by_local_sets(problem: "Settings") -> Assumption:
    """Whether they are drawn or given."""
    return NOTHING if problem.arms_per_agent == problem.n_arms else Assumption.ALL_ARMS_LOCAL


def _by_rates(problem: "Settings") -> Assumption:
    """Periods and a schedule have their rates too."""
    return Assumption.EVERY_SLOT if (problem.rates[problem.clients] < 1).any() else NOTHING


def _by_means(problem: "Settings") -> Assumption:
    return Assumption.SHARED_MEANS if np.ndim(problem.means) == 2 else NOTHING  # type: ignore[arg-type]


def _by_network(problem: "Settings") -> Assumption:
    broken = NOTHING
    if problem.network is not None and np.isinf(problem.delays).any():
        broken |= Assumption.RELIABLE_LINKS
    if topology.is_directed(problem.network):
        broken |= Assumption.TWO_WAY_LINKS
    return broken


def _by_attacks(problem: "Settings") -> Assumption:
    """An attack of "own" is the policy's doing, and not the engine's."""
    return Assumption.NO_ATTACKS if set(problem.malicious.values()) - {"own"} else NOTHING


def _by_rewards(problem: "Settings") -> Assumption:
    return Assumption.BOUNDED_REWARDS if problem.gaussian_sd else NOTHING


def _by_changes(problem: "Settings") -> Assumption:
    return Assumption.STATIONARY if len(problem.change_slots) > 0 else NOTHING


class Settings(Declared):
    """The attributes of a `Problem`."""

    n_arms: Setting[int] = Setting(
        "K, inferred from explicit values, else 100.",
        partial(validation.size, limit=MAX_ARMS, beside="for each agent"),
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    n_agents: Setting[int] = Setting(
        "M, inferred from explicit values, else 10.",
        partial(validation.size, limit=MAX_AGENTS, beside="for each arm"),
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    arms_per_agent: Setting[int | None] = Setting(
        'Size of generated local sets, or "all"; 30% of the arms, or more to cover them all.',
        validation.arms_per_agent,
        breaks=_by_local_sets,
        fast_paths=FastPath.ALL,
    )
    horizon: Setting[int] = Setting(
        "T, which a schedule's length also fixes.",
        _some_slots,
        default=30_000,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    means: Setting[NDArray[np.float64] | None] = Setting(
        "One per arm, or M×K for each agent's own; in [0, 1] unless rewards are Gaussian. "
        "If None, each episode draws them uniformly.",
        validation.means,
        breaks=_by_means,
        fast_paths=FastPath.ALL,
        excludes={"outcomes": "the means follow from the outcomes"},
    )
    local_arms: Setting[tuple[tuple[int, ...], ...] | None] = Setting(
        "One list of arms per agent. If None, each episode draws them.",
        validation.local_arms,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    arm_labels: Setting[tuple[str, ...]] = Setting(
        "The arms' names in descriptions, tables and plots.",
        checks.labels,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    agent_labels: Setting[tuple[str, ...]] = Setting(
        "The agents' names there.", checks.labels, breaks=NOTHING, fast_paths=FastPath.ALL
    )
    periods: Setting[NDArray[np.int64] | None] = Setting(
        "Slots between an agent's decisions, 1 unless given; one value, or one per agent.",
        validation.periods,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
        excludes={"rates": "a rate is one over a period"},
    )
    rates: Setting[NDArray[np.float64]] = Setting(
        "Decisions per slot, in place of periods.",
        validation.rates,
        breaks=_by_rates,
        fast_paths=FastPath.ALL,
    )
    activation: Setting[str] = Setting(
        '"periodic", or "random" to decide with the rate as probability.',
        partial(checks.choice, valid=("periodic", "random")),
        default="periodic",
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    schedule: Setting[NDArray[np.float64] | None] = Setting(
        "M×T probabilities of deciding, in place of periods or rates.",
        partial(checks.array, ndim=2, low=0, high=1),
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
        excludes={"periods": _SCHEDULED, "rates": _SCHEDULED},
        needs=("activation='random'", lambda given: given.get("activation") != "periodic"),
    )
    delay: Setting[int | NDArray[np.int64] | None] = Setting(
        "Slots that a message takes; one value, or a matrix [sender][receiver].",
        validation.delay,
        default=0,
        breaks=NOTHING,
        fast_paths=_PLAIN | FastPath.ONE_ARRIVAL,
    )
    delay_spread: Setting[int] = Setting(
        "Each pair's delay is drawn once from delay ± this.",
        _slots,
        default=0,
        breaks=NOTHING,
        fast_paths=_PLAIN,
    )
    jitter: Setting[int] = Setting(
        "Each message's delay changes by a whole number from ± this.",
        _slots,
        default=0,
        breaks=Assumption.KNOWN_DELAYS,
        fast_paths=_PLAIN,
    )
    network: Setting[str | Mapping[str, Any] | None] = Setting(
        '"ring", "line", "star", "complete", a NetworkX graph, a list of links or an '
        "adjacency matrix.",
        topology.plain_network,
        breaks=_by_network,
        fast_paths=_PLAIN,
        excludes={"delay": "a network's delays follow from link_delay"},
    )
    link_delay: Setting[int] = Setting(
        "Delay of links without their own, or the edge attribute that holds it.",
        _slots,
        default=1,
        breaks=NOTHING,
        fast_paths=_PLAIN,
        needs=("a network", lambda given: "network" in given),
    )
    sharing: Setting[str] = Setting(
        'The protocol: "immediate", "none", "periodic", "doubling" or "on-demand".',
        partial(checks.choice, valid=SHARING),
        default="immediate",
        breaks=NOTHING,
    )
    sharing_period: Setting[int] = Setting(
        "Slots between periodic batches.",
        _some_slots,
        default=100,
        breaks=NOTHING,
        needs=(
            "sharing='periodic' on the problem, even where it is meant for one policy's protocol",
            lambda given: given.get("sharing") == "periodic",
        ),
    )
    channel: Setting[str] = Setting(
        'What any policy may send: "any", "symbols" or "none". Protocols need the first.',
        partial(checks.choice, valid=CHANNELS),
        default="any",
        breaks=Assumption.ANY_MESSAGES,
    )
    n_symbols: Setting[int | None] = Setting(
        "How many symbols that channel carries.",
        partial(checks.whole, low=1, high=MAX_SYMBOLS),
        breaks=NOTHING,
        needs=("channel='symbols'", lambda given: given.get("channel") == "symbols"),
    )
    loss: Setting[float | NDArray[np.float64]] = Setting(
        "Probability that a message is lost; one value, or a matrix [sender][receiver].",
        validation.chances_by_pair,
        default=0.0,
        breaks=Assumption.RELIABLE_LINKS,
        fast_paths=lambda loss: FastPath.NONE if np.ndim(loss) else _PLAIN,
    )
    uptime: Setting[float | NDArray[np.float64] | None] = Setting(
        "Probability that a link is up in a slot; one value, or a matrix. Messages then cross one "
        "link, and only one that is up.",
        validation.chances_by_pair,
        breaks=Assumption.RELIABLE_LINKS | Assumption.FIXED_LINKS,
    )
    noise: Setting[float] = Setting(
        "Standard deviation of the noise on shared values.",
        partial(checks.real, low=0, high=10**6),
        default=0.0,
        breaks=Assumption.NO_NOISE,
    )
    message_cost: Setting[float] = Setting(
        "What a sender's reward is charged for each message.",
        partial(checks.real, low=0),
        default=0.0,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    malicious: Setting[Mapping[int, str]] = Setting(
        'Attacks by agent index: "flip", "random", "promote" or "own".',
        validation.malicious,
        default={},
        breaks=_by_attacks,
        fast_paths=_PLAIN,
    )
    reward_distribution: Setting[str] = Setting(
        '"bernoulli", "beta", "gaussian", or "resample", which outcomes imply.',
        partial(checks.choice, valid=DISTRIBUTIONS),
        default="bernoulli",
        breaks=_by_rewards,
        fast_paths=_COMMON,
    )
    beta_concentration: Setting[float] = Setting(
        "a + b of Beta rewards.",
        partial(checks.real, low=0.01, high=10**9),
        default=10.0,
        breaks=NOTHING,
        fast_paths=_COMMON,
        needs=(
            "reward_distribution='beta'",
            lambda given: given.get("reward_distribution") == "beta",
        ),
    )
    reward_sd: Setting[float] = Setting(
        "Standard deviation of Gaussian rewards.",
        partial(checks.real, low=1e-9, high=10**6),
        default=1.0,
        breaks=NOTHING,
        fast_paths=_COMMON,
        needs=(
            "reward_distribution='gaussian'",
            lambda given: given.get("reward_distribution") == "gaussian",
        ),
    )
    outcomes: Setting[tuple[Outcomes, ...] | None] = Setting(
        "Each arm's recorded outcomes, for resampling; they fix the means.",
        validation.outcomes,
        breaks=NOTHING,
        fast_paths=_COMMON,
    )
    external_pulls: Setting[bool] = Setting(
        "If false, an external pull earns 0, and regret is against the agent's best local arm.",
        checks.flag,
        default=True,
        breaks=Assumption.EXTERNAL_PULLS,
        fast_paths=FastPath.ALL,
    )
    changes: Setting[Mapping[int, NDArray[np.float64]]] = Setting(
        "By slot: the means from that slot on.",
        validation.changes,
        default={},
        breaks=_by_changes,
        fast_paths=FastPath.ALL,
        excludes={"outcomes": "recorded outcomes fix the means for good"},
    )
    extra_delay: Setting[Mapping[str, float]] = Setting(
        'A draw that is added to each delay: {"geometric": mean} or {"pareto": shape}.',
        validation.extra_delay,
        default={},
        breaks=Assumption.KNOWN_DELAYS | Assumption.BOUNDED_DELAYS,
    )
    present: Setting[Mapping[int, Spans]] = Setting(
        "By agent index: the [first, last] slots outside which it neither decides nor hears.",
        validation.present,
        default={},
        breaks=Assumption.ALWAYS_PRESENT | Assumption.EVERY_SLOT | Assumption.RELIABLE_LINKS,
    )
    feedback_delay: Setting[int] = Setting(
        "Slots after which an agent observes its own pull, and shares it.",
        _slots,
        default=0,
        breaks=Assumption.PROMPT_FEEDBACK,
    )
    means_spread: Setting[float] = Setting(
        "Each agent's own means are drawn once from the means ± this.",
        partial(checks.real, low=0, high=MAX_MEAN),
        default=0.0,
        breaks=Assumption.SHARED_MEANS,
        fast_paths=FastPath.ALL,
    )
    personal: Setting[float] = Setting(
        "The weight of an agent's own means in its regret; their average has the rest.",
        partial(checks.real, low=0, high=1),
        default=1.0,
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )
    servers: Setting[tuple[int, ...]] = Setting(
        "The agents that never decide and hold no arms, and only receive and send.",
        validation.servers,
        default=(),
        breaks=Assumption.NO_SERVERS,
        fast_paths=FastPath.ALL,
    )
    payoff: Setting[Any] = Setting(
        'What pulls pay and show: a name such as "collisions", a class or an object.',
        payoff_setting.checked,
        breaks=Assumption.NO_PAYOFF,
        fast_paths=_COMMON,
    )
    vary: Setting[Mapping[str, tuple[Any, ...]]] = Setting(
        "By setting: the values from which each episode draws one.",
        validation.vary,
        default={},
        breaks=NOTHING,
    )
    notes: Setting[tuple[str, ...]] = Setting(
        "Sentences for `describe`, such as where the figures come from.",
        validation.notes,
        default=(),
        breaks=NOTHING,
        fast_paths=FastPath.ALL,
    )

    @cached_property
    def delays(self) -> NDArray[np.float64]:
        """Delays [sender][receiver] before spread and jitter; infinite where no route exists."""
        if self.network is not None:
            find = topology.route_delays if self.uptime is None else topology.direct_delays
            return checks.frozen(find(self.network, self.link_delay, self.n_agents))
        require_memory(8 * self.n_agents**2, "The delay matrix", "Use fewer agents.")
        delays = np.full((self.n_agents, self.n_agents), self.delay, dtype=np.float64)
        np.fill_diagonal(delays, 0)
        return checks.frozen(delays)

    @cached_property
    def _broken(self) -> dict[str, Assumption | None]:
        """By setting, the assumptions that it breaks here. None if it does not say."""
        broken: dict[str, Assumption | None] = {}
        for name, setting in SETTINGS.items():
            if callable(setting.breaks):
                broken[name] = setting.breaks(self)
            elif not setting.is_default(getattr(self, name)):
                broken[name] = setting.breaks
        return {name: own for name, own in broken.items() if own != NOTHING}

    def settings_against(self, needs: Assumption) -> list[str]:
        """Those that break any of these assumptions, or may."""
        return [name for name, own in self._broken.items() if own is None or own & needs]

    @property
    def gaussian_sd(self) -> float | None:
        """None if rewards lie in [0, 1]."""
        return self.reward_sd if self.reward_distribution == "gaussian" else None

    @cached_property
    def has_own_means(self) -> bool:
        return self.means_spread > 0 or _by_means(self) != NOTHING

    @property
    def means_may_differ(self) -> bool:
        return self.has_own_means or self.payoff is not None

    @property
    def means_are_fixed(self) -> bool:
        """By a setting, so that a payoff must not write them."""
        return bool(self.changes or self.outcomes)

    @property
    def n_features(self) -> int:
        return int(getattr(self.payoff, "n_features", 0))

    @property
    def has_signal(self) -> bool:
        return bool(getattr(self.payoff, "has_signal", False))

    @property
    def has_answers(self) -> bool:
        """Whether an agent has a best arm of its own, which it could name."""
        return bool(getattr(self.payoff, "has_best_arm", True))

    @cached_property
    def clients(self) -> NDArray[np.int64]:
        """The agents that are not servers."""
        return checks.frozen(np.delete(np.arange(self.n_agents), list(self.servers)))

    @cached_property
    def change_slots(self) -> NDArray[np.int64]:
        """Those that an episode reaches. Each ends a segment, and starts the next."""
        slots = [slot for slot in self.changes if 1 < slot <= self.horizon]
        return checks.frozen(np.array(slots, dtype=np.int64))

    @cached_property
    def later_means(self) -> NDArray[np.float64]:
        rows = [self.changes[slot] for slot in self.change_slots.tolist()]
        return checks.frozen(np.reshape(rows, (-1, self.n_arms)))

    @cached_property
    def n_local(self) -> int:
        """The sizes of all agents' local sets, added up."""
        drawn = len(self.clients) * (self.arms_per_agent or 0)
        return sum(map(len, self.local_arms or ())) or drawn

    @cached_property
    def hops(self) -> NDArray[np.int64]:
        """The links on each pair's route. Only for a problem with a network."""
        if self.uptime is not None:
            return checks.frozen(self.links.astype(np.int64))
        return checks.frozen(topology.route_hops(self.network, self.link_delay, self.delays))

    @cached_property
    def links(self) -> NDArray[np.bool_]:
        return checks.frozen(topology.link_matrix(self.network, self.n_agents))


SETTINGS = declarations(Settings)


def unmet_assumption(problem: Settings, needs: Assumption) -> str | None:
    """A sentence on the first of these assumptions that a problem breaks, for `unsuited` to return.

    Example:
        >>> from fccma2b_env import Problem
        >>> unmet_assumption(Problem(loss=0.1), Assumption.RELIABLE_LINKS | Assumption.NO_NOISE)
        'It assumes that every message arrives.'
    """
    for name, broken in problem._broken.items():
        if broken is None:
            return f"The setting {name} does not declare which assumptions it breaks."
    for assumption in needs:
        if problem.settings_against(assumption):
            return f"It assumes that {IN_WORDS[assumption]}."
    return None


def check_names(names: Any) -> None:
    for name in names:
        if name not in SETTINGS:
            raise TypeError(checks.unknown("setting", name, SETTINGS))


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, each valid and in its plain form. None means not given."""
    check_names(settings)
    given = {name: settings[name] for name in SETTINGS if settings.get(name) is not None}
    given = validation.with_servers_blanks_filled(naming.by_position(given))
    given = {name: SETTINGS[name].check(name, given[name]) for name in SETTINGS if name in given}
    validation.refuse_bad_means(given)
    _refuse_contradictions(given)
    return given


def _refuse_contradictions(given: Mapping[str, Any]) -> None:
    in_use = [name for name, value in given.items() if not (isinstance(value, dict) and not value)]
    for name in in_use:
        for other, reason in SETTINGS[name].excludes.items():
            if other in in_use:
                raise ValueError(f"Give {name} or {other}, not both: {reason}.")
        needs = SETTINGS[name].needs
        if needs is not None and not needs[1](given):
            raise ValueError(f"{name} has no meaning without {needs[0]}.")
    if "means" in given and 1 in given.get("changes", {}):
        raise ValueError("Give means or changes for slot 1, not both: each is the first means.")
    if given.get("channel") == "symbols" and "n_symbols" not in given:
        raise ValueError("channel='symbols' needs n_symbols.")
    if given.get("channel", "any") != "any" and given.get("sharing", "none") != "none":
        raise ValueError(
            f"Give sharing={given['sharing']!r} or channel={given['channel']!r}, not both: that "
            "channel carries no observations."
        )
    if given.get("channel") == "symbols" and given.get("feedback_delay"):
        raise ValueError(
            f"Give channel='symbols' or feedback_delay, not both: {SYMBOLS_ARE_PROMPT}"
        )
    if not topology.is_directed(given.get("network")):
        validation.refuse_one_way_uptime(given.get("uptime"))
    has_own_means = given.get("means_spread") or np.ndim(given.get("means", ())) == 2
    for name in ("changes", "outcomes"):
        if has_own_means and name in in_use:
            own = "means_spread" if given.get("means_spread") else "M×K means"
            raise ValueError(f"Give {own} or {name}, not both: {name} are the same for all agents.")
    if given.get("reward_distribution") == "resample" and "outcomes" not in given:
        raise ValueError("reward_distribution='resample' needs outcomes, one list per arm.")
