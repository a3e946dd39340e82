"""A log of an episode's decisions and sendings, kept only for a trace."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.comms.routes import Routes, arrival
from fccma2b_env.engine.model.clock import NEVER
from fccma2b_env.jit.calls import call_method
from fccma2b_env.jit.compiling import kernel
from fccma2b_env.jit.fields import GROWS, Flags, Ints2D, array_type, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.limits import require_memory

EVERYONE = -1
NARROWING = (
    "Narrow it to some slots or agents: slots=(first, last) and agents=[...] in Python, or "
    "--slots FIRST:LAST and --agent J on the command line."
)


def _row_type(**fields: Any) -> Any:
    return np.dtype(list(fields.items()), align=True)


DECISION = _row_type(
    slot="i8", agent="i8", arm="i8", observed="?", reward="f8", regret="f8", count="i8", mean="f8"
)
SENDING = _row_type(
    sent_slot="i8", sender="i8", receiver="i8", kind="i8", arm="i8", numbers="i8", key="u8"
)


class Log(Struct):
    """The decisions and sendings of the agents that a trace follows."""

    follows: Flags  # by agent
    best_arms: Annotated[Any, array_type(np.int64)]  # by segment
    decisions: Annotated[Any, array_type(DECISION), GROWS]
    n_decisions: int
    sendings: Annotated[Any, array_type(SENDING), GROWS]
    n_sendings: int

    def grow_decisions(self) -> None:
        self.decisions = _doubled(self.decisions, "decisions")

    def grow_sendings(self) -> None:
        self.sendings = _doubled(self.sendings, "sendings")


def _doubled(items: Any, noun: str) -> Any:
    require_memory(3 * items.nbytes, f"A trace of over {len(items):,} {noun}", NARROWING)
    return np.concatenate([items, np.zeros_like(items)]).view(np.recarray)


def new_log(follows: Flags, best_arms: Any, n_decisions: int) -> Log:
    return Log(
        follows=follows,
        best_arms=best_arms,
        decisions=np.zeros(n_decisions + 64, DECISION).view(np.recarray),
        sendings=np.zeros(64, SENDING).view(np.recarray),
    )


@kernel
def new_decision(log: Log) -> int:
    if log.n_decisions == len(log.decisions):
        call_method(log, "grow_decisions", ())
    log.n_decisions += 1
    return log.n_decisions - 1


@kernel
def log_sending(
    log: Log, slot: int, sender: int, receiver: int, content: tuple[int, int, int], key: Any
) -> None:
    """`content` is the message's kind, its arm and how many numbers it holds."""
    if receiver == EVERYONE or log.follows[sender] or log.follows[receiver]:
        if log.n_sendings == len(log.sendings):
            call_method(log, "grow_sendings", ())
        row = log.sendings[log.n_sendings]
        row.sent_slot = slot
        row.sender = sender
        row.receiver = receiver
        row.key = key
        row.kind, row.arm, row.numbers = content
        log.n_sendings += 1


@kernel
def list_messages(log: Log, routes: Routes, is_instant: bool, out: Ints2D) -> int:
    """Count the messages from or to a followed agent. As far as `out` has columns, write each one's
    sending, its receiver, and the slot in which it lands."""
    count = 0
    for position in range(log.n_sendings):
        row: Any = log.sendings[position]
        is_broadcast = row.receiver == EVERYONE
        first, end = (0, len(log.follows)) if is_broadcast else (row.receiver, row.receiver + 1)
        for receiver in range(first, end):
            if receiver == row.sender or not (log.follows[row.sender] or log.follows[receiver]):
                continue
            if count < out.shape[1]:
                due = row.sent_slot
                if not is_instant:
                    due = delay = routes.delays[row.sender, receiver]
                    if delay < NEVER:
                        due = arrival(
                            routes, delay, row.sender, as_index(receiver), row.sent_slot, row.key
                        )
                out[0, count] = position
                out[1, count] = receiver
                out[2, count] = due
            count += 1
    return count
