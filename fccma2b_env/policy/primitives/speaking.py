"""A context's `share`, `send`, `record` and `recommend`, for compiled rules."""

from typing import Any

from fccma2b_env.engine.answers import give_answer
from fccma2b_env.engine.comms.outbox import queue_note, queue_share
from fccma2b_env.engine.records import keep_record
from fccma2b_env.engine.view import View
from fccma2b_env.jit.calls import call_method, text_as_numbers, whole
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import as_index


@inlined
def _sender(view: View) -> int:
    if not view._speaks[view._agent]:
        call_method(view, "_refuse_to_send", ())
    return as_index(view.index)


@inlined
def share(view: View, arms: Any = None, to: Any = None) -> None:
    """Send the count and sum of all this agent's own observations of some arms.

    `arms` and `to` are each an integer, a tuple or an array. By default they are every arm that the
    agent has observed, and all other agents.
    """
    sender = _sender(view)
    queue_share(view._outbox, sender, arms, to)


@inlined
def send(view: View, kind: int = 0, arm: int = -1, values: Any = None, to: Any = None) -> None:
    """Send a note: an integer of at least 0, any integer, and a number, a tuple or an array."""
    sender = _sender(view)
    queue_note(view._outbox, sender, whole(kind, "A kind"), whole(arm, "An arm"), values, to)


@inlined
def record(view: View, name: str, value: float) -> None:
    """Keep a number for `Result.records[name]`. The name is written out, as in "restarts"."""
    keep_record(view._records, text_as_numbers(name), view._agent, float(value))


@inlined
def recommend(view: View, arm: int) -> None:
    """Name the best arm, as this agent's final answer. It cannot be changed."""
    give_answer(view._answers, view.index, whole(arm, "An arm"), view.slot)
