"""How each agent of an episode communicates. With the problem, it fixes the engine's arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fccma2b_env.engine.model.clock import Clock
from fccma2b_env.problem import checks
from fccma2b_env.problem.declaring import FastPath
from fccma2b_env.problem.limits import MAX_SYMBOLS
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import SHARING, SYMBOLS_ARE_PROMPT

OWN = "own"  # the engine sends nothing for such an agent
PROTOCOLS = (*SHARING, OWN)
ACTION_MODES = ("arm", "broadcast", "address", "signal")


class CommSpec(NamedTuple):
    """How one agent communicates, and what it keeps of that."""

    protocol: str
    action_mode: str = "arm"
    speaks: bool = False  # its policy may call `share` and `send`, and may have hooks
    hears: bool = False  # its policy has `on_message`
    policy_name: str = ""
    n_symbols: int = 0  # that its action can send
    running_totals: bool = True
    notes_are_harmless: bool = False  # a baseline vouches that none escapes noise or an attack

    @property
    def chooses_to_share(self) -> bool:
        return self.action_mode in ("broadcast", "address")


def default_comm_spec(
    problem: Problem, action_mode: str = "arm", n_symbols: int = 0, running_totals: bool = True
) -> CommSpec:
    """The `CommSpec` of an agent whose policy declares no `sharing`."""
    protocol = protocol_in(problem, problem.sharing if action_mode == "arm" else OWN)
    return CommSpec(protocol, action_mode, n_symbols=n_symbols, running_totals=running_totals)


def protocol_in(problem: Problem, protocol: str) -> str:
    """Where the channel carries no observations, a protocol is silent."""
    return protocol if problem.channel == "any" or protocol == OWN else "none"


def symbols_of(problem: Problem, action_mode: str, given: int | None) -> int:
    """How many an agent's action can send. By default, all that the problem's channel carries."""
    if action_mode != "signal":
        return 0
    if given is None and problem.n_symbols is None:
        raise ValueError('action_mode="signal" needs n_symbols.')
    return checks.whole("n_symbols", problem.n_symbols if given is None else given, 1, MAX_SYMBOLS)


def channel_refusal(problem: Problem, action_mode: str, n_symbols: int) -> str | None:
    if action_mode == "signal" and any(each.feedback_delay for each in problem.alternatives):
        return f'action_mode="signal" does not go with feedback_delay: {SYMBOLS_ARE_PROMPT}'
    if problem.channel == "any" or action_mode == "arm":
        return None
    if not 0 < n_symbols <= (problem.n_symbols or 0):
        carried = f"{problem.n_symbols} symbols" if problem.n_symbols else "nothing"
        sent = f" with n_symbols={n_symbols}" if n_symbols else ""
        return f"The problem's channel carries {carried}, so not action_mode={action_mode!r}{sent}."
    return None


def n_send_choices(action_mode: str, n_agents: int) -> int:
    """How many choices of what to send follow the arm in an action."""
    return {"arm": 0, "broadcast": 1, "address": n_agents, "signal": 1}[action_mode]


@dataclass(frozen=True)
class EpisodeSpec:
    """A problem, with how each agent communicates. It fixes the sizes of an episode's arrays."""

    problem: Problem
    comm_specs: tuple[CommSpec, ...]
    by_sender: bool
    may_dispatch: bool = False  # it is stepped in one call with episodes that do

    @cached_property
    def protocols(self) -> set[str]:
        return {comm_spec.protocol for comm_spec in self.comm_specs}

    @cached_property
    def has_hooks(self) -> bool:
        return any(comm_spec.speaks for comm_spec in self.comm_specs)

    @cached_property
    def listeners(self) -> list[bool]:
        """Whether each agent may react to a message, so that the order of landing matters."""
        return [
            own.hears or own.protocol == "on-demand" or own.n_symbols > 0 for own in self.comm_specs
        ]

    @cached_property
    def most_send_choices(self) -> int:
        modes = {comm_spec.action_mode for comm_spec in self.comm_specs}
        return max(n_send_choices(mode, len(self.comm_specs)) for mode in modes)

    @cached_property
    def counts_unshared(self) -> bool:
        return any(comm_spec.chooses_to_share for comm_spec in self.comm_specs)

    @cached_property
    def has_inboxes(self) -> bool:
        return any(comm_spec.n_symbols for comm_spec in self.comm_specs)

    @cached_property
    def forgets(self) -> bool:
        """Whether any agent sees only what is new since its last decision."""
        return self.has_inboxes or not all(own.running_totals for own in self.comm_specs)

    @cached_property
    def needs_dispatcher(self) -> bool:
        """Whether a turn can involve more than a pull and a broadcast."""
        is_answered = not self.protocols <= UNANSWERED or self.may_dispatch
        return self.has_hooks or self.most_send_choices > 0 or is_answered or self.forgets

    @cached_property
    def all_know_the_same(self) -> bool:
        """Whether one row of knowledge can serve all agents."""
        is_instant = self.protocols == {"immediate"} and self.problem.allows(
            FastPath.COMMON_KNOWLEDGE
        )
        return not self.needs_dispatcher and (is_instant or len(self.comm_specs) == 1)

    @cached_property
    def has_traffic(self) -> bool:
        """Whether any message needs carrying."""
        return not self.all_know_the_same and self.protocols != {"none"}


UNANSWERED = {"immediate", "none", "periodic", "doubling"}


def may_dispatch(problem: Problem) -> bool:
    """Whether any episode of the problem has a protocol that answers messages."""
    return any(each.sharing not in UNANSWERED for each in problem.alternatives)


def agent_name(index: int) -> str:
    return f"agent_{index}"


class Blame(NamedTuple):
    """The start of an error about an agent's messages: its policy, its name and the slot."""

    comm_specs: tuple[CommSpec, ...]
    clock: Clock

    def __call__(self, agent: int) -> str:
        return who_and_when(self.comm_specs[agent].policy_name, agent, self.clock.slot)


def who_and_when(policy_name: str, agent: int, slot: int) -> str:
    who = f"{policy_name} ({agent_name(agent)})" if policy_name else agent_name(agent)
    return f"In slot {slot}, {who}"


def not_a_speaker(blame: str) -> ValueError:
    return ValueError(f'{blame} tried to send a message. That needs sharing = "own" on the policy.')
