"""What a policy is given and must return.

A policy is any callable that takes one agent's `Context` and returns an `Agent`. What else it may
declare is in `declarations`.
"""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fccma2b_env.engine.answers import Answers, give_answer
from fccma2b_env.engine.comms.outbox import Outbox, queue_note, queue_share
from fccma2b_env.engine.comms.routes import Routes, may_send
from fccma2b_env.engine.plans import Plans
from fccma2b_env.engine.spec import not_a_speaker, who_and_when
from fccma2b_env.engine.view import FACTS
from fccma2b_env.policy.declarations import Policy, declarations_of, name_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.limits import MAX_LISTED, MAX_RECORDS
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, generator


@dataclass(eq=False)
class ContextBackend:
    """What stands behind a context's calls. It checks types, and the engine checks ranges."""

    policy_name: str = "The policy"
    facts: dict[str, NDArray[Any]] = field(default_factory=dict)
    links: NDArray[np.bool_] | None = None  # to each other agent; None without a network
    external_pulls: bool = True
    reward_sd: float | None = None
    servers: tuple[int, ...] = ()
    personal: float = 1.0
    n_features: int = 0
    has_signal: bool = False
    has_uptime: bool = False
    feedback_delay: int = 0
    # These are the episode's, once it has started.
    now: NDArray[np.int64] | None = None  # its slot, as an array of one
    answers: Answers | None = None
    plans: Plans | None = None
    routes: Routes | None = None
    outbox: Outbox | None = None  # if the policy speaks
    records: dict[str, float] = field(default_factory=dict)
    owner: tuple[int, int, int] | None = None  # the index, K and M that the engine knows it by

    @property
    def slot(self) -> int:
        return 0 if self.now is None else int(self.now[0])

    def fact(self, name: str) -> NDArray[Any]:
        if name not in self.facts:
            raise AttributeError(
                f"{self.policy_name} reads context.{name} without declaring it. Give the policy "
                f'knows = ("{name}",), which reports then show.'
            )
        return self.facts[name]

    def neighbours(self, agent: int, n_agents: int) -> tuple[int, ...]:
        if self.links is None:
            return (*range(agent), *range(agent + 1, n_agents))
        return tuple(np.flatnonzero(self.links).tolist())

    def up(self, agent: int, n_agents: int) -> tuple[int, ...]:
        neighbours = self.neighbours(agent, n_agents)
        if not self.has_uptime:
            return neighbours
        if self.routes is None:
            raise ValueError(
                f"{self.policy_name} read context.up before slot 1. An agent can read it in act, "
                "after_pull and on_message, once evaluate or make_agents has made it."
            )
        slot = self.slot
        return tuple(other for other in neighbours if may_send(self.routes, agent, other, slot))

    def share(self, sender: int, arms: object, to: object) -> None:
        outbox = self._outbox(sender)
        queue_share(
            outbox, sender, self._indices(sender, "arms", arms), self._indices(sender, "to", to)
        )

    def send(self, sender: int, kind: Any, arm: Any, values: Any, to: object) -> None:
        outbox = self._outbox(sender)
        kind = self._integer(sender, "kind", kind)
        arm = self._integer(sender, "arm", arm)
        floats = self._floats(sender, values)
        queue_note(outbox, sender, kind, arm, floats, self._indices(sender, "to", to))

    def record(self, agent: int, name: Any, value: Any) -> None:
        if not isinstance(name, str):
            raise self._bad(agent, "record's name", name, "text")
        if name not in self.records and len(self.records) >= MAX_RECORDS:
            raise self._bad(agent, "record's name", name, f"at most {MAX_RECORDS:,} different ones")
        number = value.item() if getattr(value, "shape", None) in ((), (1,)) else value
        if not isinstance(number, numbers.Real):
            raise self._bad(agent, "record's value", value, "one number")
        self.records[name] = float(number)

    def recommend(self, agent: int, arm: Any) -> None:
        if self.answers is None:
            raise ValueError(
                f"{self.policy_name} recommended an arm before slot 1. An agent can do that in "
                "act, after_pull and on_message, once evaluate or make_agents has made it."
            )
        give_answer(self.answers, agent, self._integer(agent, "recommend", arm), self.slot)

    def _outbox(self, sender: int) -> Outbox:
        if self.outbox is not None:
            return self.outbox
        if self.slot > 0:
            raise not_a_speaker(who_and_when(self.policy_name, sender, self.slot))
        raise ValueError(
            f"{self.policy_name} tried to send a message before slot 1. An agent can send from "
            "act, after_pull and on_message, once evaluate or make_agents has made it."
        )

    def _bad(self, sender: int, name: str, value: object, rule: str) -> ValueError:
        blame = who_and_when(self.policy_name, sender, self.slot)
        return ValueError(f"{blame} gave {checks.shown(value)} in {name}, which takes {rule}.")

    def _integer(self, sender: int, name: str, value: Any) -> int:
        number = value
        if type(value) is not int and getattr(value, "shape", None) in ((), (1,)):
            number = value.item()
        if type(number) is bool or not isinstance(number, int) or not -(2**63) <= number < 2**63:
            raise self._bad(sender, name, value, "integers of at most 64 bits")
        return int(number)

    def _indices(self, sender: int, name: str, given: Any) -> NDArray[np.int64] | None:
        if given is None:
            return None
        if getattr(given, "dtype", None) == np.int8 and given.ndim and given.max(initial=0) <= 1:
            raise self._bad(sender, name, given, "indices, not a mask: use np.flatnonzero")
        self._refuse_long_range(sender, name, given)
        is_several = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
        listed = given if is_several and not isinstance(given, str | bytes) else [given]
        return np.array([self._integer(sender, name, item) for item in listed], dtype=np.int64)

    def _refuse_long_range(self, sender: int, name: str, given: object) -> None:
        if isinstance(given, range) and given[MAX_LISTED:]:
            raise self._bad(sender, name, given, f"at most {MAX_LISTED:,} values")

    def _floats(self, sender: int, given: Any) -> NDArray[np.float64]:
        self._refuse_long_range(sender, "values", given)
        try:
            values = np.asarray(given)
            if values.dtype.kind in "biuf" and values.ndim <= 1:
                return np.array(values, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            pass
        raise self._bad(sender, "values", given, "one number or a flat list of numbers")


Indices = int | Iterable[int] | None


@dataclass(frozen=True)
class Context:
    """What one agent knows before its episode starts, and its way to send. `rng` is its own."""

    index: int
    local_arms: tuple[int, ...]
    n_arms: int
    n_agents: int
    horizon: int
    rng: np.random.Generator
    _backend: ContextBackend = field(
        default_factory=ContextBackend, kw_only=True, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        # The engine trusts these three, so a changed copy of a context cannot reach it.
        if self._backend.owner not in (None, (self.index, self.n_arms, self.n_agents)):
            cut_off = replace(
                self._backend, outbox=None, answers=None, plans=None, routes=None, owner=None
            )
            object.__setattr__(self, "_backend", cut_off)

    def share(self, arms: Indices = None, to: Indices = None) -> None:
        """Send the count and sum of all this agent's own observations of some arms.

        Args:
            arms: One arm or several; by default every arm that it has observed.
            to: One agent or several; by default all others. Each gets one message.
        """
        self._backend.share(self.index, arms, to)

    def send(
        self, kind: int = 0, arm: int = -1, values: ArrayLike = (), to: Indices = None
    ) -> None:
        """Send a note, which the engine does not interpret.

        Args:
            kind: An integer of at least 0.
            arm: Any integer.
            values: Any floats.
            to: One agent or several; by default all others. Each gets one message.
        """
        self._backend.send(self.index, kind, arm, values, to)

    def record(self, name: str, value: float) -> None:
        """Keep a number for `Result.records[name]`, in place of this agent's last one."""
        self._backend.record(self.index, name, value)

    def recommend(self, arm: int) -> None:
        """Name the best arm, as this agent's final answer. It cannot be changed."""
        self._backend.recommend(self.index, arm)

    def cancel_plan(self) -> None:
        """End this agent's `Plan`, if it has one, so that its next decision calls `act`."""
        if self._backend.plans is not None:
            self._backend.plans.pulls_left[self.index] = 0

    @property
    def external_pulls(self) -> bool:
        """Whether an external pull earns its reward."""
        return self._backend.external_pulls

    @property
    def allowed_arms(self) -> tuple[int, ...]:
        """The arms worth pulling: all, or without `external_pulls` the local ones, if any."""
        return (not self.external_pulls and self.local_arms) or tuple(range(self.n_arms))

    @property
    def reward_sd(self) -> float | None:
        """The standard deviation of Gaussian rewards; None if rewards lie in [0, 1]."""
        return self._backend.reward_sd

    @property
    def servers(self) -> tuple[int, ...]:
        """The agents that never decide, and only receive and send."""
        return self._backend.servers

    @property
    def personal(self) -> float:
        """The weight of this agent's own means in its regret. Their average has the rest."""
        return self._backend.personal

    @property
    def n_features(self) -> int:
        """How many features of each arm the problem's payoff shows; 0 without one."""
        return self._backend.n_features

    @property
    def neighbours(self) -> tuple[int, ...]:
        """The agents one link away: all others without a network."""
        return self._backend.neighbours(self.index, self.n_agents)

    @property
    def up(self) -> tuple[int, ...]:
        """The neighbours whose link is up in this slot: all, without `uptime`."""
        return self._backend.up(self.index, self.n_agents)

    @property
    def feedback_delay(self) -> int:
        """How many slots after a pull the agent observes it."""
        return self._backend.feedback_delay

    @property
    def rates(self) -> NDArray[np.float64]:
        """Each agent's decisions per slot. The policy must list this in `knows`."""
        return self._backend.fact("rates")

    @property
    def local_sets(self) -> NDArray[np.bool_]:
        """M×K, true where the arm is local to the agent. It must be listed in `knows`."""
        return self._backend.fact("local_sets")

    @property
    def delays(self) -> NDArray[np.float64]:
        """[sender][receiver], before jitter; infinite without a route. It must be in `knows`."""
        return self._backend.fact("delays")

    @property
    def links(self) -> NDArray[np.bool_]:
        """[sender][receiver], true where one link joins them. It must be listed in `knows`."""
        return self._backend.fact("links")


@dataclass(frozen=True)
class OracleContext(Context):
    """The context of a policy that sets `is_oracle`. Such a policy is never ranked."""

    instance: Instance[Problem]


def context_maker(
    policy: Policy, instance: Instance[Problem], seed: int
) -> Callable[[int], Context]:
    """From an agent's index to its context."""
    problem = instance.problem
    declared = declarations_of(policy)
    facts = {fact: FACTS[fact](instance) for fact in declared.knows}
    sizes = problem.n_arms, problem.n_agents, problem.horizon
    model: dict[str, Any] = {
        "external_pulls": problem.external_pulls,
        "reward_sd": problem.gaussian_sd,
        "servers": problem.servers,
        "personal": problem.personal,
        "n_features": problem.n_features,
        "has_signal": problem.has_signal,
        "has_uptime": problem.uptime is not None,
        "feedback_delay": problem.feedback_delay,
    }

    def context(index: int) -> Context:
        links = None if problem.network is None else problem.links[index]
        backend = ContextBackend(declared.name, facts, links, **model)
        backend.owner = index, problem.n_arms, problem.n_agents
        known = index, instance.local_arms[index], *sizes, generator(seed, Stream.POLICY, index)
        return (
            OracleContext(*known, instance, _backend=backend)
            if declared.is_oracle
            else Context(*known, _backend=backend)
        )

    return context


def new_agent(policy: Any, context: Any) -> Any:
    agent = policy(context)
    if not callable(getattr(agent, "act", None)):
        raise TypeError(
            f"The policy {name_of(policy)} returned {checks.shown(agent)}, which has no "
            "act(observation) method."
        )
    return agent


def invalid_arm(who: str, arm: object, n_arms: int, slot: int) -> ValueError:
    return ValueError(
        f"{who} chose {checks.shown(arm)} in slot {slot}, which is not a valid action: "
        f"an arm is an int from 0 to {n_arms - 1}."
    )
