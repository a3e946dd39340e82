"""A policy's agent in one episode, with what it has declared."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fccma2b_env.engine.episode import Episode, TalkingEpisode
from fccma2b_env.engine.hooks import IN_PYTHON, NO_HOOK, Message
from fccma2b_env.engine.lineup import OWN, Lineup, Role, plain_role
from fccma2b_env.engine.observation import ObservationSpec, copied
from fccma2b_env.play.squads import Squad
from fccma2b_env.policy.batched import is_batched
from fccma2b_env.policy.contract import new_agent, new_context
from fccma2b_env.policy.declarations import (
    declared,
    declared_action_mode,
    declared_sharing,
    name_of,
    without_sharing,
)
from fccma2b_env.policy.rule_agent import RuleAgent
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

HOOKS = ("after_pull", "on_message")


def role_of(problem: Problem, policy: Any, maker: Any = None) -> Role:
    """`maker` is the agent's class, or a compiled agent's policy, if that is known. It declares in
    place of a policy that is only a function around it."""
    maker = without_sharing(policy) if maker is None else maker
    own_sharing = declared_sharing(without_sharing(policy)) or declared_sharing(maker)
    protocol = declared_sharing(policy) or own_sharing
    action_mode = declared_action_mode(policy) or declared_action_mode(maker) or "arm"
    if protocol is None:
        return plain_role(problem, action_mode)
    speaks = OWN in (own_sharing, protocol)
    hears = speaks and callable(declared(maker, "on_message", None))
    return Role(protocol, action_mode, speaks, hears, name_of(policy))


def lineup_of(problem: Problem, policies: Sequence[Any]) -> Lineup:
    """As far as policies declare it before their agents exist: good for a memory estimate."""
    distinct = {id(policy): policy for policy in policies}
    roles = {key: role_of(problem, policy) for key, policy in distinct.items()}
    by_sender = any(declared(policy, "by_sender") for policy in distinct.values())
    return Lineup(problem, tuple(roles[id(policy)] for policy in policies), by_sender)


def observation_options(policy: Any, agent: Any, action_mode: str) -> dict[str, Any]:
    return {
        "mode": declared(policy, "observation_mode", declared(agent, "observation_mode", "dict")),
        "by_sender": bool(declared(policy, "by_sender") or declared(agent, "by_sender")),
        "unshared": action_mode != "arm",
    }


def new_players(policies: Sequence[Any], instance: Instance[Problem], seed: int) -> list[Any]:
    """A `Player` for each policy that is not None."""
    distinct = {id(policy): policy for policy in policies}
    squads = {
        key: Squad(each, instance, seed) for key, each in distinct.items() if is_batched(each)
    }
    return [
        None if policy is None else Player(policy, instance, index, seed, squads.get(id(policy)))
        for index, policy in enumerate(policies)
    ]


class Player:
    def __init__(
        self, policy: Any, instance: Instance[Problem], index: int, seed: int, squad: Squad | None
    ) -> None:
        self.index, self.problem, self.squad = index, instance.problem, squad
        context = new_context(policy, instance, index, seed)
        self.line, self.agent = context._line, squad.agent if squad else new_agent(policy, context)
        agent = self.agent
        self.compiled = agent if type(agent) is RuleAgent else None
        self._owner = agent if self.compiled is None else agent.policy  # of the hooks
        self.role = role_of(self.problem, policy, self._owner if self.compiled else type(agent))
        if self.role.speaks:
            hears = not squad and self.has_hook("on_message")
            self.role = self.role._replace(speaks=not squad, hears=hears)
        self._options = observation_options(policy, agent, self.role.action_mode)
        self.by_sender = self._options["by_sender"]
        if self.compiled and self.role.action_mode != "arm":
            raise TypeError(
                f"{name_of(policy)} is compiled, so it returns an arm and has no action_mode. "
                'To choose when to send, give it sharing = "own" and call share(view).'
            )

    @property
    def declares_sharing(self) -> bool:
        return bool(self.role.policy_name)

    def has_hook(self, hook: str) -> bool:
        return self.role.speaks and callable(getattr(self._owner, hook, None))

    @cached_property
    def _spec(self) -> ObservationSpec:
        return ObservationSpec(self.problem, **self._options)

    def watch(self, episode: Episode) -> None:
        self._outlook = episode.outlook

    def join(self, episode: Episode) -> None:
        """Take part in an episode that has started, and whose lineup has this player's role."""
        self.watch(episode)
        if self.role.speaks and isinstance(episode, TalkingEpisode):
            self.line.drafts, hooks = episode.talk.drafts, episode.talk.hooks
            vars(hooks).setdefault("in_python", {})[self.index] = self
            for hook in HOOKS:
                getattr(hooks, hook)[self.index] = IN_PYTHON if self.has_hook(hook) else NO_HOOK

    def _observation(self) -> Any:
        self.line.slot = self._outlook.slot[0]
        if not self._spec.is_dict:
            return self._spec.of_agent(self._outlook, self.index)
        return copied(self._live_parts)

    @cached_property
    def _live_parts(self) -> Any:
        return self._spec.live_parts(self._outlook, self.index)

    def __getstate__(self) -> dict[str, Any]:
        # Copied views would not follow the episode.
        return {name: value for name, value in vars(self).items() if name != "_live_parts"}

    def act(self) -> Any:
        if self.squad:
            return self.squad.action(self.index, self._outlook, self._spec, self.role.action_mode)
        return self.agent.act(self._observation())

    def after_pull(self) -> None:
        self.agent.after_pull(self._observation())

    def on_message(self, message: Message) -> None:
        self.agent.on_message(message, self._observation())
