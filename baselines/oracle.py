import numpy as np
from numpy.typing import NDArray

from fccma2b_env.policy import OracleContext, View, best_arm, compiled_policy


@compiled_policy
class Oracle:
    """A control that is told the true means, and so scores exactly 0. It is never ranked."""

    is_oracle = True
    memory_rows = 1

    def start(self, context: OracleContext, memory: NDArray[np.float64]) -> None:
        memory[0] = context.instance.means

    def choose(self, view: View) -> int:
        return best_arm(view, view.all_arms, view.memory[0])
