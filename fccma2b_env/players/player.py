"""A policy's agent in one episode, with what it has declared."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fccma2b_env.engine.episode import DispatchingEpisode, Episode
from fccma2b_env.engine.hooks import IN_PYTHON, NO_HOOK, Message
from fccma2b_env.engine.observation import ObservationSpec
from fccma2b_env.engine.spec import CommSpec, who_and_when
from fccma2b_env.players.batched import BatchedAgents
from fccma2b_env.policy.batched import is_batched
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.contract import Context, context_maker, new_agent
from fccma2b_env.policy.declarations import (
    Policy,
    comm_spec_of,
    declarations_of,
    distinct,
    name_of,
    observation_options,
    refuse_late_declarations,
    without_sharing,
)
from fccma2b_env.policy.plans import Plan, checked_plan
from fccma2b_env.policy.rule_agent import RuleAgent
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

HOOKS = ("after_pull", "on_message")


def new_players(
    policies: Sequence[Policy | None], instance: Instance[Problem], seed: int
) -> list[Any]:
    """A `Player` for each policy that is not None."""
    members = distinct(policy for policy in policies if policy is not None)
    makers = {id(policy): PlayerMaker(policy, instance, seed) for policy in members}
    return [
        None if policy is None else makers[id(policy)].player(index)
        for index, policy in enumerate(policies)
    ]


def can_play_again(policies: Sequence[Policy]) -> bool:
    """Whether these policies' players are the same in every episode of a problem, but for their
    keys: no Python of the user's sees a context, and they are told no facts."""
    return all(
        is_compiled(policy)
        and not hasattr(without_sharing(policy), "start")
        and not declarations_of(policy).knows
        for policy in distinct(policies)
    )


class PlayerMaker:
    """Makes one policy's players for one episode."""

    def __init__(self, policy: Policy, instance: Instance[Problem], seed: int) -> None:
        self._policy = policy
        self._problem = instance.problem
        self._context = context_maker(policy, instance, seed)
        self._batched = BatchedAgents(policy, instance, seed) if is_batched(policy) else None
        self._last: Player | None = None

    def player(self, index: int) -> "Player":
        context = self._context(index)
        agent = self._batched.agent if self._batched else new_agent(self._policy, context)
        last = self._last
        # A compiled agent declares nothing beside its policy.
        if last and last.compiled and type(agent) is RuleAgent and agent.policy is last._owner:
            comm_spec = last.comm_spec
        else:
            comm_spec = self._comm_spec(agent)
        self._last = Player(self._policy, context, agent, self._problem, self._batched, comm_spec)
        return self._last

    def _comm_spec(self, agent: Any) -> CommSpec:
        is_rule = type(agent) is RuleAgent
        comm_spec = comm_spec_of(
            self._problem, self._policy, agent.policy if is_rule else type(agent)
        )
        refuse_late_declarations(self._policy, agent, comm_spec)
        if comm_spec.speaks:
            hook = getattr(agent.policy if is_rule else agent, "on_message", None)
            comm_spec = comm_spec._replace(
                speaks=not self._batched, hears=not self._batched and callable(hook)
            )
        if is_rule and comm_spec.action_mode != "arm":
            raise TypeError(
                f"{name_of(self._policy)} is compiled, so it returns an arm and has no "
                'action_mode. To choose when to send, give it sharing = "own" and call share(view).'
            )
        return comm_spec


class Player:
    """One agent of a policy, with the observations and the hooks that it has declared."""

    def __init__(
        self,
        policy: Policy,
        context: Context,
        agent: Any,
        problem: Problem,
        batched: BatchedAgents | None,
        comm_spec: CommSpec,
    ) -> None:
        self.index = context.index
        self.backend = context._backend
        self.agent = agent
        self.problem = problem
        self.batched = batched
        self.comm_spec = comm_spec
        self.compiled = agent if type(agent) is RuleAgent else None
        self._owner = agent if self.compiled is None else agent.policy  # of the hooks
        self._options = observation_options(policy, agent, comm_spec)
        self.by_sender = self._options.by_sender

    @property
    def declares_sharing(self) -> bool:
        return bool(self.comm_spec.policy_name)

    @property
    def reads_senders(self) -> bool:
        """Whether it takes counts by sender from the episode itself, which must then keep them."""
        return self.by_sender and (self.comm_spec.speaks or self.batched is not None)

    def has_hook(self, hook: str) -> bool:
        return self.comm_spec.speaks and callable(getattr(self._owner, hook, None))

    @cached_property
    def _spec(self) -> ObservationSpec:
        return ObservationSpec(self.problem, **self._options._asdict())

    def watch(self, episode: Episode) -> None:
        self._observable = episode.observable
        self.backend.now = episode.observable.slot
        self.backend.answers = episode.answers
        self.backend.plans = episode.plans
        self.backend.routes = episode.channel.routes

    def join(self, episode: Episode) -> None:
        """Take part in an episode that has started, and whose spec has this player's `CommSpec`."""
        self.watch(episode)
        if self.comm_spec.speaks and isinstance(episode, DispatchingEpisode):
            self.backend.outbox = episode.dispatcher.outbox
            hooks = episode.dispatcher.hooks
            hooks.in_python = getattr(hooks, "in_python", {})
            hooks.in_python[self.index] = self
            for hook in HOOKS:
                getattr(hooks, hook)[self.index] = IN_PYTHON if self.has_hook(hook) else NO_HOOK

    def _observation(self) -> Any:
        if live_parts := self._live_parts:
            observation = {}
            for name, view in live_parts:  # quicker than a comprehension
                observation[name] = view.copy()
            return observation
        return self._spec.of_agent(self._observable, self.index)

    @cached_property
    def _live_parts(self) -> Any:
        return self._spec.live_parts(self._observable, self.index) if self._spec.is_dict else None

    def __getstate__(self) -> dict[str, Any]:
        # Copied views would not follow the episode.
        return {name: value for name, value in vars(self).items() if name != "_live_parts"}

    def act(self) -> Any:
        if self.batched:
            return self.batched.action(
                self.index, self._observable, self._spec, self.comm_spec.action_mode
            )
        return self.agent.act(self._observation())

    def checked_plan(self, plan: Plan) -> tuple[Any, int]:
        blame = who_and_when(self.backend.policy_name, self.index, self.backend.slot)
        if self.comm_spec.action_mode != "arm":
            raise ValueError(f'{blame} returned a Plan, which needs action_mode = "arm".')
        return checked_plan(plan, self.problem.n_arms, blame)

    def after_pull(self) -> None:
        self.agent.after_pull(self._observation())

    def on_message(self, message: Message) -> None:
        self.agent.on_message(message, self._observation())
