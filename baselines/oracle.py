import math

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.policy import OracleContext, View, best_arm, compiled_policy


@compiled_policy
class Oracle:
    """A control that is told the true means, and so scores exactly 0. It is never ranked."""

    is_oracle = True

    def memory_rows(self, context: OracleContext) -> int:
        return 1 + 2 * len(_phase_starts(context))

    def start(self, context: OracleContext, memory: NDArray[np.float64]) -> None:
        """After a row for the current phase, each phase has its means and the slot of its end."""
        starts = _phase_starts(context)
        memory[1::2] = [context.instance.means_at(slot) for slot in starts]
        memory[2::2, 0] = [*starts[1:], math.inf]

    def choose(self, view: View) -> int:
        phase = int(view.memory[0, 0])
        while view.memory[2 + 2 * phase, 0] <= view.slot:
            view.memory[0, 0] = phase = phase + 1
        return best_arm(view, view.allowed_arms, view.memory[1 + 2 * phase])


def _phase_starts(context: OracleContext) -> list[int]:
    return sorted({1, *context.instance.problem.changes})
