"""What a policy may declare about itself, as attributes.

`observation_mode`, `by_sender`, `running_totals`, `action_mode`, `n_symbols` and `batched` shape
its observations and actions. `sharing` is its protocol, `knows` lists what it is told, `is_oracle`
tells it everything, and `unsuited(problem)` and `unsuited_team(team)` name what breaks its
assumptions. `metrics` says of its records whether higher or lower is better.
"""

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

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
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import unmet_assumption


class Agent(Protocol):
    """What plays one agent's part in one episode."""

    def act(self, observation: Any, /) -> Any: ...


class Policy(Protocol):
    """What makes an agent for each context, such as the agent's own class."""

    def __call__(self, context: Any, /) -> Agent: ...


class WithSharing:
    """A policy under another protocol than it declares, or than the problem's."""

    def __init__(self, policy: Any, sharing: str) -> None:
        self.policy = without_sharing(policy)
        self.sharing = checks.choice("sharing", sharing, PROTOCOLS)

    def __call__(self, context: Any) -> Any:
        return self.policy(context)

    def __repr__(self) -> str:
        return f"with_sharing({self.policy!r}, {self.sharing!r})"


_WRAPPERS = functools.partial, WithSharing
_LISTINGS = str, tuple, list, set, frozenset
_LATE = {"sharing", "action_mode", "n_symbols", "running_totals", "batched", "is_oracle", "metrics"}


def distinct(policies: Iterable[Any]) -> list[Any]:
    """A team lists one object for many agents."""
    return list({id(policy): policy for policy in policies}.values())


def without_sharing(policy: Any) -> Any:
    return policy.policy if isinstance(policy, WithSharing) else policy


def declared(policy: Any, attribute: str, default: Any = False) -> Any:
    """One of a policy's attributes, also from behind `functools.partial` and `with_sharing`."""
    while isinstance(policy, _WRAPPERS) and not hasattr(policy, attribute):
        policy = policy.policy if isinstance(policy, WithSharing) else policy.func
    return getattr(policy, attribute, default)


def name_of(policy: Any) -> str:
    return declared(policy, "__name__", None) or type(without_sharing(policy)).__name__


def names_of_team(policies: Iterable[Any]) -> str:
    return ", ".join(dict.fromkeys(map(name_of, policies)))


def _declared_name(policy: Any, attribute: str, valid: Iterable[str]) -> str | None:
    """Only text is a declaration: a policy may use the attribute's name for something else."""
    value = declared(policy, attribute, None)
    if not isinstance(value, str):
        return None
    return (
        value if value in valid else checks.choice(f"{name_of(policy)}.{attribute}", value, valid)
    )


def declared_sharing(policy: Any) -> str | None:
    return _declared_name(policy, "sharing", PROTOCOLS)


def declared_action_mode(policy: Any) -> str | None:
    return _declared_name(policy, "action_mode", ACTION_MODES)


def declared_facts(policy: Any) -> list[str]:
    knows = declared(policy, "knows", None)
    if not isinstance(knows, _LISTINGS):
        return []
    names = [knows] if isinstance(knows, str) else knows
    return sorted({checks.choice(f"name in {name_of(policy)}.knows", n, FACTS) for n in names})


def directions_of(team: Iterable[Any]) -> dict[str, str]:
    """By record, whether a team's policies call a higher or a lower value better."""
    directions: dict[str, str] = {}
    for policy in distinct(team):
        metrics = declared(policy, "metrics", None)
        for record, better in metrics.items() if _lists_directions(metrics) else ():
            checks.choice(f"{name_of(policy)}.metrics[{record!r}]", better, ("higher", "lower"))
            if directions.setdefault(record, better) != better:
                raise ValueError(
                    f"The team's metrics call both a higher and a lower {record} better."
                )
    return directions


def _lists_directions(metrics: Any) -> bool:
    """Anything but a table of words is the policy's own use of the name."""
    return isinstance(metrics, Mapping) and all(isinstance(own, str) for own in metrics.values())


def _objection(policy: Any, method: str, noun: str, cases: Iterable[Any]) -> str | None:
    """The first sentence that one of a policy's methods returns for some cases."""
    ask = declared(policy, method, None)
    if not callable(ask):
        return None
    try:
        inspect.signature(ask).bind(None)
    except TypeError:
        raise TypeError(
            f"{name_of(policy)}.{method} must take the {noun} alone. It is called before any "
            "agent exists, so in an agent's class make it a @staticmethod."
        ) from None
    reason = next(filter(None, map(ask, cases)), None)
    if reason and not isinstance(reason, str):
        raise TypeError(
            f"{name_of(policy)}.{method} must return a sentence or None; got "
            f"{checks.shown(reason)}."
        )
    return reason


def _objections(
    team: Sequence[Any], problem: Problem, seeds: Sequence[int]
) -> Iterator[tuple[Any, str, str]]:
    members = distinct(team)
    bare = [*map(without_sharing, team)] if len(members) > 1 else None
    for played in problem._alternatives:
        if reason := unmet_assumption(played, NOTHING):  # a setting that declares nothing
            yield members[0], "problem", reason
    for policy in members:
        comm_spec = comm_spec_of(problem, policy)
        if reason := channel_refusal(problem, comm_spec.action_mode, comm_spec.n_symbols):
            yield policy, "problem", reason
        if reason := _objection(policy, "unsuited", "problem", problem._played(seeds)):
            yield policy, "problem", reason
        if bare and (reason := _objection(policy, "unsuited_team", "team", [bare])):
            yield policy, "team", reason


def why_unsuited(team: Sequence[Any], problem: Problem, seeds: Sequence[int] = ()) -> str | None:
    """The sentence of the first policy whose assumptions do not hold in these seeds' episodes."""
    return next((reason for _, _, reason in _objections(team, problem, seeds)), None)


def refuse_if_unsuited(team: Sequence[Any], problem: Problem, seeds: Sequence[int] = ()) -> None:
    if objection := next(_objections(team, problem, seeds), None):
        policy, noun, reason = objection
        raise ValueError(f"{name_of(policy)} does not apply to this {noun}. {reason}")


def _drops_totals(thing: Any) -> bool:
    """Anything but a flag is the policy's own use of the name."""
    value = declared(thing, "running_totals", True)
    return isinstance(value, bool | np.bool_) and not value


def comm_spec_of(problem: Problem, policy: Any, maker: Any = None) -> CommSpec:
    """`maker` is the agent's class, or a compiled agent's policy, if that is known. It declares in
    place of a policy that is only a function around it."""
    maker = without_sharing(policy) if maker is None else maker
    own_sharing = declared_sharing(without_sharing(policy)) or declared_sharing(maker)
    protocol = declared_sharing(policy) or own_sharing
    action_mode = declared_action_mode(policy) or declared_action_mode(maker) or "arm"
    n_symbols = symbols_of(
        problem, action_mode, declared(policy, "n_symbols", declared(maker, "n_symbols", None))
    )
    running_totals = not (_drops_totals(policy) or _drops_totals(maker))
    default = default_comm_spec(problem, action_mode, n_symbols, running_totals)
    if protocol is None:
        return default
    speaks = OWN in (own_sharing, protocol)
    hears = speaks and callable(declared(maker, "on_message", None))
    protocol = protocol_in(problem, protocol)
    return default._replace(
        protocol=protocol,
        speaks=speaks,
        hears=hears,
        policy_name=name_of(policy),
        notes_are_harmless=vars(type(maker)).get("_notes_are_harmless", False),
    )


def episode_spec_of(problem: Problem, policies: Sequence[Any]) -> EpisodeSpec:
    """As far as policies declare it before their agents exist: good for a memory estimate."""
    members = distinct(policies)
    comm_specs = {id(policy): comm_spec_of(problem, policy) for policy in members}
    by_sender = any(declared(policy, "by_sender") for policy in members)
    return EpisodeSpec(problem, tuple(comm_specs[id(policy)] for policy in policies), by_sender)


def refuse_late_declarations(policy: Any, agent: Any, comm_spec: CommSpec) -> None:
    """Those that an agent makes in its `__init__`, when the episode is already laid out."""
    late = getattr(agent, "__dict__", {})
    if _LATE.isdisjoint(late):
        return
    sharing = late.get("sharing")
    protocols = comm_spec.protocol, declared_sharing(policy), declared_sharing(type(agent))
    is_ignored = {
        "sharing": isinstance(sharing, str) and sharing in PROTOCOLS and sharing not in protocols,
        "action_mode": str(late.get("action_mode")) in {*ACTION_MODES} - {comm_spec.action_mode},
        "n_symbols": comm_spec.n_symbols not in (0, late.get("n_symbols", comm_spec.n_symbols)),
        "running_totals": comm_spec.running_totals and _drops_totals(agent),
        "batched": late.get("batched") is True and not declared(policy, "batched"),
        "is_oracle": late.get("is_oracle") is True and not declared(policy, "is_oracle"),
        "metrics": _lists_directions(late.get("metrics"))
        and {"higher", "lower"} >= {*late["metrics"].values()}
        and not late["metrics"].items() <= directions_of([policy]).items(),
    }
    for name in (name for name, flag in is_ignored.items() if flag and name in late):
        other_way = ", or use with_sharing" if name == "sharing" else ""
        raise TypeError(
            f"{name_of(policy)} sets {name} = {checks.shown(late[name])} on an agent, where it "
            f"comes too late. Set it on the class{other_way}."
        )


def observation_options(policy: Any, agent: Any, comm_spec: CommSpec) -> dict[str, Any]:
    return {
        "mode": declared(policy, "observation_mode", declared(agent, "observation_mode", "dict")),
        "by_sender": bool(declared(policy, "by_sender") or declared(agent, "by_sender")),
        "unshared": comm_spec.chooses_to_share,
        "n_symbols": comm_spec.n_symbols,
    }
