"""What a policy is, and what it may declare about itself as attributes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fccma2b_env.engine.observation import OBSERVATION_MODES
from fccma2b_env.engine.spec import (
    ACTION_MODES,
    OWN,
    PROTOCOLS,
    CommSpec,
    EpisodeSpec,
    channel_refusal,
    default_comm_spec,
    protocol_in,
    symbols_of,
)
from fccma2b_env.engine.view import FACTS
from fccma2b_env.problem import checks
from fccma2b_env.problem.assumptions import NOTHING
from fccma2b_env.problem.limits import MAX_SYMBOLS
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import unmet_assumption


class Agent(Protocol):
    """What a policy returns for one agent's context."""

    def act(self, observation: Any, /) -> Any:
        """An arm, a `Plan`, or an action with a message. It is called in decision slots only."""


class Policy(Protocol):
    """What makes an agent for each context, such as the agent's own class."""

    def __call__(self, context: Any, /) -> Agent: ...


class WithSharing:
    """A policy under another protocol than it declares, or than the problem's."""

    def __init__(self, policy: Policy, sharing: str) -> None:
        self.policy = without_sharing(policy)
        self.sharing = checks.choice("sharing", sharing, PROTOCOLS)

    def __call__(self, context: Any) -> Agent:
        return self.policy(context)

    def __repr__(self) -> str:
        return f"with_sharing({self.policy!r}, {self.sharing!r})"


@dataclasses.dataclass(frozen=True)
class Declarations:
    """What a policy, or the class of its agents, declares. None leaves the choice to others.

    Attributes:
        sharing: Its own protocol.
        imposed_sharing: The protocol that `with_sharing` has put in its place.
        knows: The facts that it is told.
        is_oracle: Whether it is told everything.
        metrics: By record, whether a "higher" or a "lower" value is better.
        unsuited: From a problem to the sentence that says why the policy does not apply, if so.
        unsuited_team: The same for a team.
    """

    name: str
    sharing: str | None = None
    imposed_sharing: str | None = None
    action_mode: str | None = None
    n_symbols: int | None = None
    running_totals: bool = True
    observation_mode: str | None = None
    by_sender: bool = False
    batched: bool = False
    knows: tuple[str, ...] = ()
    is_oracle: bool = False
    metrics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    unsuited: Callable[[Problem], str | None] | None = None
    unsuited_team: Callable[[Sequence[Policy]], str | None] | None = None


def distinct(policies: Iterable[Any]) -> list[Any]:
    """A team lists one object for many agents."""
    return list({id(policy): policy for policy in policies}.values())


def without_sharing(policy: object) -> Any:
    return policy.policy if isinstance(policy, WithSharing) else policy


def _attribute(policy: object, name: str) -> Any:
    """Also from behind `functools.partial` and `with_sharing`."""
    while isinstance(policy, functools.partial | WithSharing) and not hasattr(policy, name):
        policy = policy.policy if isinstance(policy, WithSharing) else policy.func
    value = getattr(policy, name, None)
    return None if inspect.isdatadescriptor(value) else value  # that has a value only on an agent


def name_of(policy: object) -> str:
    return _attribute(policy, "__name__") or type(without_sharing(policy)).__name__


def names_of_team(policies: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(name_of, policies)))


def _flag(name: str, value: Any) -> bool:
    return checks.flag(name, bool(value) if type(value) is int and value in (0, 1) else value)


def _facts(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, str | tuple | list | set | frozenset):
        raise ValueError(f"{name} must list names; got {checks.shown(value)}.")
    facts = [value] if isinstance(value, str) else value
    return tuple(sorted({checks.choice(f"name in {name}", fact, FACTS) for fact in facts}))


def _check_of_one(noun: str, name: str, method: Any) -> Any:
    try:
        inspect.signature(method).bind(None)
    except TypeError:
        raise TypeError(
            f"{name} must take the {noun} alone. It is called before any agent exists, so in an "
            "agent's class make it a @staticmethod."
        ) from None
    return method


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "sharing": lambda name, value: checks.choice(name, value, PROTOCOLS),
    "action_mode": lambda name, value: checks.choice(name, value, ACTION_MODES),
    "n_symbols": lambda name, value: checks.whole(name, value, 1, MAX_SYMBOLS),
    "running_totals": _flag,
    "observation_mode": lambda name, value: checks.choice(name, value, OBSERVATION_MODES),
    "by_sender": _flag,
    "batched": _flag,
    "knows": _facts,
    "is_oracle": _flag,
    "metrics": checks.directions,
    "unsuited": functools.partial(_check_of_one, "problem"),
    "unsuited_team": functools.partial(_check_of_one, "team"),
}


def _read(policy: object) -> Declarations:
    if isinstance(policy, WithSharing):
        return dataclasses.replace(declarations_of(policy.policy), imposed_sharing=policy.sharing)
    name = name_of(policy)
    given = {attribute: _attribute(policy, attribute) for attribute in _READERS}
    try:
        values = {
            attribute: _READERS[attribute](f"{name}.{attribute}", value)
            for attribute, value in given.items()
            if value is not None
        }
    except ValueError as error:
        raise ValueError(f"{error} If it is not meant as a declaration, rename it.") from None
    declarations = Declarations(name, **values)
    if declarations.batched and declarations.knows:
        raise TypeError(f"{name} is batched, so it cannot have knows.")
    return declarations


# By identity, since a policy need not be hashable. Each entry keeps its policy, and so its id.
_already_read: dict[int, tuple[object, Declarations]] = {}
_MOST_KEPT = 1_000


def declarations_of(policy: object) -> Declarations:
    known = _already_read.get(id(policy))
    if known is None:
        if len(_already_read) > _MOST_KEPT:
            forget_declarations()
        known = _already_read[id(policy)] = policy, _read(policy)
    return known[1]


def forget_declarations() -> None:
    """Between two calls, a user may have changed a policy."""
    _already_read.clear()


def has_oracle(team: Iterable[Policy]) -> bool:
    return any(declarations_of(policy).is_oracle for policy in distinct(team))


class _Objection(NamedTuple):
    """Why a policy does not apply."""

    policy_name: str
    to: str  # "problem" or "team"
    reason: object


def _objections(
    team: Sequence[Policy], problem: Problem, seeds: Sequence[int]
) -> Iterator[_Objection]:
    """Each check's answer, which is empty where it has none."""
    members = distinct(team)
    for drawn in problem.alternatives:  # a setting may have declared nothing
        yield _Objection(name_of(members[0]), "problem", unmet_assumption(drawn, NOTHING))
    for policy in members:
        declared = declarations_of(policy)
        comm_spec = comm_spec_of(problem, policy)
        refusal = channel_refusal(problem, comm_spec.action_mode, comm_spec.n_symbols)
        yield _Objection(declared.name, "problem", refusal)
        if declared.unsuited:
            for drawn in problem.drawn_with(seeds):
                yield _Objection(declared.name, "problem", declared.unsuited(drawn))
        if declared.unsuited_team and len(members) > 1:
            bare_team = [*map(without_sharing, team)]
            yield _Objection(declared.name, "team", declared.unsuited_team(bare_team))


def _first_objection(
    team: Sequence[Policy], problem: Problem, seeds: Sequence[int]
) -> _Objection | None:
    objection = next((each for each in _objections(team, problem, seeds) if each.reason), None)
    if objection and not isinstance(objection.reason, str):
        method = "unsuited_team" if objection.to == "team" else "unsuited"
        raise TypeError(
            f"{objection.policy_name}.{method} must return a sentence or None; got "
            f"{checks.shown(objection.reason)}."
        )
    return objection


def why_unsuited(team: Sequence[Policy], problem: Problem, seeds: Sequence[int] = ()) -> str | None:
    """The sentence of the first policy whose assumptions do not hold in these seeds' episodes."""
    objection = _first_objection(team, problem, seeds)
    return None if objection is None else str(objection.reason)


def refuse_if_unsuited(team: Sequence[Policy], problem: Problem, seeds: Sequence[int] = ()) -> None:
    if objection := _first_objection(team, problem, seeds):
        raise ValueError(
            f"{objection.policy_name} does not apply to this {objection.to}. {objection.reason}"
        )


def comm_spec_of(problem: Problem, policy: Policy, maker: object = None) -> CommSpec:
    """How a policy's agents communicate.

    `maker` is the agent's class, or a compiled agent's policy, if that is known. It declares in
    place of a policy that is only a function around it.
    """
    maker = without_sharing(policy) if maker is None else maker
    by_policy = declarations_of(policy)
    by_maker = declarations_of(maker)
    action_mode = by_policy.action_mode or by_maker.action_mode or "arm"
    n_symbols = symbols_of(problem, action_mode, by_policy.n_symbols or by_maker.n_symbols)
    running_totals = by_policy.running_totals and by_maker.running_totals
    default = default_comm_spec(problem, action_mode, n_symbols, running_totals)
    own_protocol = by_policy.sharing or by_maker.sharing
    protocol = by_policy.imposed_sharing or own_protocol
    if protocol is None:
        return default
    speaks = OWN in (own_protocol, protocol)
    return default._replace(
        protocol=protocol_in(problem, protocol),
        speaks=speaks,
        hears=speaks and callable(_attribute(maker, "on_message")),
        policy_name=by_policy.name,
        notes_are_harmless=vars(type(maker)).get("_notes_are_harmless", False),
    )


def episode_spec_of(problem: Problem, policies: Sequence[Policy]) -> EpisodeSpec:
    """As far as policies declare it before their agents exist: good for a memory estimate."""
    members = distinct(policies)
    comm_specs = {id(policy): comm_spec_of(problem, policy) for policy in members}
    by_sender = any(declarations_of(policy).by_sender for policy in members)
    return EpisodeSpec(problem, tuple(comm_specs[id(policy)] for policy in policies), by_sender)


_TOO_LATE_ON_AN_AGENT = frozenset(
    ["sharing", "action_mode", "n_symbols", "running_totals", "batched", "is_oracle", "metrics"]
)


def refuse_late_declarations(policy: Policy, agent: Agent, comm_spec: CommSpec) -> None:
    """Those that an agent makes in its `__init__`, when the episode is already laid out."""
    attributes = getattr(agent, "__dict__", {})
    for name in sorted(_TOO_LATE_ON_AN_AGENT.intersection(attributes)):
        try:
            value = _READERS[name](name, attributes[name])
        except ValueError:  # the agent has its own use for the name
            continue
        if not _is_in_force(name, value, policy, agent, comm_spec):
            other_way = ", or use with_sharing" if name == "sharing" else ""
            raise TypeError(
                f"{name_of(policy)} sets {name} = {checks.shown(attributes[name])} on an agent, "
                f"where it comes too late. Set it on the class{other_way}."
            )


def _is_in_force(name: str, value: Any, policy: Policy, agent: Agent, comm_spec: CommSpec) -> bool:
    declared = declarations_of(policy)
    match name:
        case "sharing":
            of_class = declarations_of(type(agent)).sharing
            return value in (
                comm_spec.protocol,
                declared.sharing,
                declared.imposed_sharing,
                of_class,
            )
        case "action_mode":
            return value == comm_spec.action_mode
        case "n_symbols":
            return comm_spec.n_symbols in (0, value)
        case "running_totals":
            return value or not comm_spec.running_totals
        case "metrics":
            return value.items() <= declared.metrics.items()
    return not value or getattr(declared, name)


class ObservationOptions(NamedTuple):
    """What shapes an agent's observations."""

    mode: str
    by_sender: bool
    unshared: bool
    n_symbols: int


def observation_options(policy: Policy, agent: Agent, comm_spec: CommSpec) -> ObservationOptions:
    """An agent may choose its own mode and `by_sender`, since they change nobody else's play."""
    declared = declarations_of(policy)
    return ObservationOptions(
        mode=declared.observation_mode or getattr(agent, "observation_mode", "dict"),
        by_sender=declared.by_sender or bool(getattr(agent, "by_sender", False)),
        unshared=comm_spec.chooses_to_share,
        n_symbols=comm_spec.n_symbols,
    )
