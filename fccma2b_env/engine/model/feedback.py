"""What a pull shows its agent, and the queue in which that waits under `feedback_delay`."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.model.clock import NEVER, most_decisions_within
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import GROWS, array_type
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem

FEEDBACK = np.dtype(
    [
        ("due", np.int64),
        ("reward", np.float64),
        ("signal", np.float64),
        ("agent", np.uint32),
        ("arm", np.uint32),
        ("is_observed", np.bool_),
        ("ends_plan", np.bool_),  # or had none
    ],
    align=True,
)


class LateFeedback(Struct):
    """A ring. All feedback is equally late, so the first to wait is the first to be due."""

    delay: int
    items: Annotated[Any, array_type(FEEDBACK), GROWS]  # it never does, but needs no reset
    n_put: int
    n_taken: int


def most_waiting(problem: Problem) -> int:
    """What is due past the horizon does not wait."""
    if not problem.feedback_delay:
        return 0
    slots = min(problem.feedback_delay + 1, problem.horizon - problem.feedback_delay)
    return most_decisions_within(problem, max(0, slots))


def new_late_feedback(problem: Problem) -> LateFeedback:
    items = np.zeros(most_waiting(problem), FEEDBACK).view(np.recarray)
    return LateFeedback(delay=problem.feedback_delay, items=items)


@inlined
def new_waiting(late: LateFeedback) -> Any:
    late.n_put += 1
    return late.items[(late.n_put - 1) % len(late.items)]


@inlined
def next_due(late: LateFeedback) -> int:
    return late.items[late.n_taken % len(late.items)].due if late.n_taken < late.n_put else NEVER


@inlined
def take_waiting(late: LateFeedback) -> Any:
    late.n_taken += 1
    return late.items[(late.n_taken - 1) % len(late.items)]
