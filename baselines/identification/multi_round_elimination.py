import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from baselines._models import NO_DISTORTION, PLAIN_BANDIT
from baselines._teams import WholeTeam
from fccma2b_env import Problem
from fccma2b_env.policy import Assumption, Context, Message, Plan, unmet_assumption


@dataclass(frozen=True)
class MultiRoundElimination(WholeTeam):
    """Find the best arm together, in rounds that each end with one exchange of means.

    Round r has ε_r = 2^−r. Each agent brings its pulls of every surviving arm to
    (2/(M·ε_r²))·ln(4·K·r²/δ), and sends its means to all. All then drop the arms whose average is
    more than ε_r below the best. They answer once one arm is left, or ε_r ≤ ε/2. This rule is
    *inferred*: we could not hold it against the paper's algorithm 3.

    An agent that waits for the others pulls its best-looking arm, and does not count those pulls.
    Gaussian rewards take (2·sd)² times as many. Both are ours.

    Source: Hillel, Karnin, Koren, Lempel and Somekh, "Distributed Exploration in Multi-Armed
    Bandits", NeurIPS 2013, https://arxiv.org/abs/1311.0800

    Attributes:
        epsilon: ε: an arm within this of the best will do.
        delta: δ: the chance that the answer is worse than that.
    """

    epsilon: float = 0.0
    delta: float = 0.05

    sharing = "own"
    _model = "Best-arm identification"

    def __post_init__(self) -> None:
        if not (self.epsilon >= 0 and 0 < self.delta < 1):
            raise ValueError(
                f"epsilon must be at least 0, and delta between 0 and 1; got {self.epsilon} and "
                f"{self.delta}."
            )

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            PLAIN_BANDIT
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.STATIONARY
            | Assumption.RELIABLE_LINKS
            | NO_DISTORTION
        )
        return unmet_assumption(problem, needs)

    def __call__(self, context: Context) -> "_Agent":
        return _Agent(context, self)


class _Agent:
    """In each round it explores, tells, and waits."""

    def __init__(self, context: Context, policy: MultiRoundElimination) -> None:
        self.context = context
        self.policy = policy
        self.arms = np.arange(context.n_arms)
        self.round = 1
        self.n_pulls = 0
        self.sums = np.zeros(context.n_arms)
        self.sums_before: Any = None  # of all its pulls, while it explores
        self.told: dict[int, dict[int, Any]] = {}  # means, by round and sender
        self.leader = 0
        self.is_waiting = False

    def act(self, observation: dict[str, Any]) -> Plan:
        context = self.context
        if self.is_waiting:
            return Plan(self.leader, context.horizon)
        variance = (2 * (context.reward_sd or 0.5)) ** 2
        level = math.log(4 * context.n_arms * self.round**2 / self.policy.delta)
        needed = math.ceil(2 * variance * 4**self.round * level / context.n_agents)
        repeats = max(1, needed - self.n_pulls)
        self.n_pulls = self.n_pulls + repeats
        self.sums_before = _sums(observation)
        return Plan(self.arms, repeats)

    def after_pull(self, observation: dict[str, Any]) -> None:
        if self.sums_before is None:
            return
        self.sums += _sums(observation) - self.sums_before
        self.sums_before = None
        self.is_waiting = True
        means = self.sums[self.arms] / self.n_pulls
        self.leader = self.arms[means.argmax()]
        self.context.send(kind=self.round, values=means)
        self._hear(self.round, self.context.index, means)

    def on_message(self, message: Message, observation: dict[str, Any]) -> None:
        self._hear(message.kind, message.sender, message.values)

    def _hear(self, its_round: int, sender: int, means: Any) -> None:
        self.told.setdefault(its_round, {})[sender] = means
        if len(self.told.get(self.round, ())) < self.context.n_agents:
            return
        told = self.told.pop(self.round)
        accuracy = 2.0**-self.round
        average = np.mean([told[agent] for agent in sorted(told)], axis=0)
        self.leader = self.arms[average.argmax()]
        self.arms = self.arms[average >= average.max() - accuracy]
        self.is_waiting = len(self.arms) == 1 or accuracy <= self.policy.epsilon / 2
        if self.is_waiting:
            self.context.recommend(self.leader)
        self.round += 1
        self.context.cancel_plan()


def _sums(observation: dict[str, Any]) -> Any:
    return observation["counts"] * observation["means"]
