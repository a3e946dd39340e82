import math

from baselines._changing import ChangeParameters
from fccma2b_env.policy import (
    Context,
    View,
    arm_with_largest_own_bound,
    compiled_helper,
    compiled_policy,
)

_OLDEST, _NEWEST, _COUNTS, _SUMS, _LEVELS, _HISTORY = range(6)  # rows of the memory


@compiled_helper
def _window(horizon: int, expected_changes: int) -> int:
    return max(1, int(2 * math.sqrt(horizon * math.log(horizon) / expected_changes)))


@compiled_policy
class SWKLUCB(ChangeParameters):
    """KL-UCB on a sliding window, for means that change.

    Pull the arm with the largest KL upper bound at level ln min(t, τ), from the observations of the
    last τ = 2·sqrt(T·ln T / Y) slots.

    An observation, own or shared, is dated by the first decision at which the agent has it, so a
    late one stays for a whole window (ours: the source has one agent).

    Source: Garivier and Moulines, ALT 2011, with KL bounds as in Besson et al., JMLR 2022.
    """

    def memory_rows(self, context: Context) -> int:
        return _HISTORY + 3 * (_window(context.horizon, self.expected_changes) + 2)

    def choose(self, view: View) -> int:
        memory, window = view.memory, _window(view.horizon, self.expected_changes)
        # A ring of what the agent knew at its latest decisions: the slot, the counts and the sums.
        ring = memory[_HISTORY:]
        oldest, newest = int(memory[_OLDEST, 0]), (int(memory[_NEWEST, 0]) + 3) % len(ring)
        ring[newest, 0] = view.slot
        while ring[(oldest + 3) % len(ring), 0] <= view.slot - window:
            oldest = (oldest + 3) % len(ring)
        memory[_OLDEST, 0], memory[_NEWEST, 0] = oldest, newest

        counts, sums, levels = memory[_COUNTS], memory[_SUMS], memory[_LEVELS]
        for arm in view.allowed_arms:
            count, total = view.counts[arm], view.counts[arm] * view.means[arm]
            ring[newest + 1, arm], ring[newest + 2, arm] = count, total
            counts[arm], sums[arm] = count - ring[oldest + 1, arm], total - ring[oldest + 2, arm]
        levels[:] = math.log(min(view.slot, window))
        return arm_with_largest_own_bound(view, counts, sums, levels)
