"""Calling a policy's methods: `choose` if it is compiled, and its hooks compiled or in Python."""

from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.comms.payloads import Payloads, kind_and_arm
from fccma2b_env.engine.view import View, show_agent, show_slot
from fccma2b_env.jit.calls import call_at, call_method, whole
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import GROWS, InPython, Ints, ReadFloats, array_type, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.jit.templates import method, state_of

NO_HOOK = 0
IN_PYTHON = -1  # any other value is a compiled hook's address
_FIRST_HOOK_DRAW = 2**48  # `choose` numbers its draws from 0


@dataclass(frozen=True, eq=False)
class Message:
    """What `on_message` is given.

    Attributes:
        kind: The note's kind, or `SHARED` for observations, whether a policy or a protocol sent
            them. The receiver's counts and means already include those.
        arm: The note's arm. For observations, their arm if they have just one, and else −1.
        values: The note's values. Observations have none.
    """

    sender: int
    sent_slot: int
    kind: int
    arm: int
    values: NDArray[np.float64]


class MessageView(Struct):
    """A `Message`, as a compiled hook gets it."""

    sender: int
    sent_slot: int
    kind: int
    arm: int
    _values: Annotated[Any, array_type(np.float64), GROWS]
    _n_values: int

    @property
    def values(self) -> ReadFloats:
        return self._values[: self._n_values]

    def _make_room(self) -> None:
        self._values = np.empty(2 * self._n_values)


class HookCall(Struct):
    """The arguments of a compiled hook."""

    shown: View  # Numba reserves the attribute name "view"
    message: MessageView


class Listener(Protocol):
    """An agent whose hooks are plain Python."""

    def after_pull(self) -> None: ...

    def on_message(self, message: Message) -> None: ...


class Hooks(Struct):
    """Each agent's hooks: none, one in Python, or a compiled one by its address."""

    after_pull: Ints  # by agent
    on_message: Ints
    parameters: Ints  # the address of each compiled policy's
    call: HookCall
    in_python: InPython[dict[int, Listener]]

    def _call_after_pull(self, agent: int) -> None:
        self.in_python[agent].after_pull()

    def _call_on_message(self, agent: int) -> None:
        seen = self.call.message
        message = Message(seen.sender, seen.sent_slot, seen.kind, seen.arm, seen.values.copy())
        self.in_python[agent].on_message(message)


def new_hooks(n_agents: int) -> Hooks:
    after_pull, on_message, parameters = (np.zeros(n_agents, dtype=np.int64) for _ in range(3))
    call = HookCall(message=MessageView(_values=np.empty(8)))
    return Hooks(after_pull=after_pull, on_message=on_message, parameters=parameters, call=call)


@inlined
def call_compiled_hook(hook: int, parameters: int, call: HookCall, agent: int, slot: int) -> None:
    view = call.shown
    show_slot(view, slot)
    show_agent(view, agent, _FIRST_HOOK_DRAW + view._hook_draws[agent])
    call_at(hook, parameters, call)
    view._hook_draws[agent] = view._n_draws - _FIRST_HOOK_DRAW


@inlined
def call_after_pull(hooks: Hooks, agent: int, slot: int) -> None:
    """For an agent that has this hook."""
    hook = hooks.after_pull[agent]
    if hook == IN_PYTHON:
        call_method(hooks, "_call_after_pull", (agent,))
    else:
        call_compiled_hook(hook, hooks.parameters[agent], hooks.call, agent, slot)


@kernel
def call_on_message(hooks: Hooks, payloads: Payloads, payload: int, agent: int, slot: int) -> None:
    """For an agent that has this hook."""
    _show_payload(hooks.call.message, payloads, payload)
    if hooks.on_message[agent] == IN_PYTHON:
        call_method(hooks, "_call_on_message", (agent,))
    else:
        hook = hooks.on_message[agent]
        parameters = hooks.parameters[agent]
        call_compiled_hook(hook, parameters, hooks.call, agent, slot)


@inlined
def _show_payload(message: MessageView, payloads: Payloads, payload: int) -> None:
    head = payloads.items[payload]
    message.sender = head.sender
    message.sent_slot = head.sent
    message.kind, message.arm = kind_and_arm(payloads, payload)
    message._n_values = head.n_entries if head.kind >= 0 else 0
    if message._n_values > len(message._values):
        call_method(message, "_make_room", ())
    for position in range(message._n_values):
        message._values[position] = payloads.items[payload].total
        payload = payloads.items[payload].next


# The templates into which a compiled policy's methods are compiled. Each policy gets copies of
# them, which the engine calls by address.


def choose(parameters: Any, view: View) -> int:
    """Choose the arms of a stretch of turns. Returns 1 on meeting an invalid one, else 0.

    The rule is compiled into this loop, which saves a call for each decision.
    """
    for turn in range(view._turn, view._end_turn):
        agent = view._deciders[as_index(turn)]
        show_agent(view, agent, view._first_draw)
        arm = whole(method(parameters, view, *state_of(view._state)), "An arm")
        view._chosen[agent] = arm
        if not 0 <= arm < view.n_arms:
            return 1
    return 0


def after_pull(parameters: Any, call: HookCall) -> int:
    method(parameters, call.shown, *state_of(call.shown._state))
    return 0


def on_message(parameters: Any, call: HookCall) -> int:
    method(parameters, call.message, call.shown, *state_of(call.shown._state))
    return 0


# By method: its template, the template's second argument, and the method's own arguments.
TEMPLATES = {
    "choose": (choose, View, ("view",)),
    "after_pull": (after_pull, HookCall, ("view",)),
    "on_message": (on_message, HookCall, ("message", "view")),
}
