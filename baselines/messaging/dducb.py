import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines._models import NO_DISTORTION, PLAIN_BANDIT
from baselines._teams import ReadsNotes, sends_no_notes
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array2D,
    Assumption,
    Context,
    Message,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    record,
    send,
    unmet_assumption,
)

_SUMS, _COUNTS = range(2)  # the rows of a table, which has a column for each arm


@compiled_policy
class DDUCB(ReadsNotes):
    """Decentralised delayed UCB: neighbours average their tables by accelerated gossip.

    Each agent first pulls every arm once. Stages then last C = ⌈ln(2M/ε) / sqrt(2·ln(1/λ))⌉ mixing
    steps, which apply T_C(P/λ) / T_C(1/λ), with T_C the Chebyshev polynomial. A step sends 2K
    numbers to each neighbour. At a stage's end the mixed table joins the settled one, and the
    stage's own starts mixing. The index is sum/count + sqrt(α·v·ln s / (M·count)), with v the
    rewards' variance (1/4 unless Gaussian), and s = (t − C)·M at the stage's start. Own pulls count
    1/M at once.

    A step takes one slot (*inferred*), plus the longest link's delay (ours). P gives each link the
    weight 1/(1 + the largest degree) (ours), and λ is its second eigenvalue in size.

    Source: Martínez-Rubio, Kanade and Rebeschini, "Decentralized Cooperative Stochastic Bandits",
    NeurIPS 2019, https://arxiv.org/abs/1810.04468
    """

    alpha: float = 4.0
    epsilon: float = 1 / 22

    sharing = "own"
    _dialect = "dducb"
    knows = ("links", "delays")

    class State(RuleState):
        """An agent's tables, and the constants of its gossip."""

        settled: Array2D[float]  # the team's average, over the stages that are fully mixed
        mixing: Array2D[float]  # the last stage's pulls, on their way to that average
        mixing_before: Array2D[float]  # the same, one step earlier
        heard: Array2D[float]  # the sum of the neighbours' mixing tables
        own: Array2D[float]  # this stage's pulls
        working: Array2D[float]  # what the index reads
        link_weight: float
        eigenvalue: float  # λ
        steps_per_stage: int  # C
        slots_per_step: int
        factor: float  # of Chebyshev's recurrence
        log_s: float

    def __post_init__(self) -> None:
        if not (self.alpha > 0 and 0 < self.epsilon < 1):
            raise ValueError(
                f"alpha must be above 0, and epsilon between 0 and 1; got {self.alpha} and "
                f"{self.epsilon}."
            )

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            PLAIN_BANDIT
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.RELIABLE_LINKS
            | Assumption.TWO_WAY_LINKS
            | Assumption.KNOWN_DELAYS
            | NO_DISTORTION
        )
        return unmet_assumption(problem, needs)

    def unsuited_team(self, team: Sequence[Any]) -> str | None:
        if silent := [type(teammate).__name__ for teammate in team if sends_no_notes(teammate)]:
            return f"It would read the silence of {silent[0]} as a table of zeros."
        return super().unsuited_team(team)

    def start(self, context: Context, state: State) -> None:
        table = np.zeros((2, context.n_arms))
        state.settled = state.mixing = state.mixing_before = table
        state.heard = state.own = state.working = table
        state.link_weight, state.eigenvalue = _gossip(context.links.tobytes(), context.n_agents)
        speed = math.sqrt(2 * math.log(1 / state.eigenvalue))
        state.steps_per_stage = math.ceil(math.log(2 * context.n_agents / self.epsilon) / speed)
        state.slots_per_step = 1 + int(context.delays[context.links].max(initial=0))

    def choose(self, view: View, state: State) -> int:
        step, lateness = divmod(view.slot - 1 - view.n_arms, state.slots_per_step)
        if step > 0 and lateness == 0:
            _mix(view, state, (step - 1) % state.steps_per_stage)
        if step >= 0 and lateness == 0 and step % state.steps_per_stage == 0:
            _start_stage(view, state, step == 0)
        level = self.alpha * view.reward_scale**2 * state.log_s / view.n_agents
        for arm in range(view.n_arms):
            total = state.working[_SUMS, arm]
            count = state.working[_COUNTS, arm]
            view.scores[arm] = total / count + math.sqrt(level / count) if count > 0 else math.inf
        return best_arm(view, view.all_arms, view.scores)

    def after_pull(self, view: View, state: State) -> None:
        state.own[_SUMS, view.last_arm] += view.last_reward
        state.own[_COUNTS, view.last_arm] += 1
        state.working[_SUMS, view.last_arm] += view.last_reward / view.n_agents
        state.working[_COUNTS, view.last_arm] += 1 / view.n_agents
        slots_mixed = view.slot - 1 - view.n_arms
        if slots_mixed >= 0 and slots_mixed % state.slots_per_step == 0:
            send(view, values=state.mixing.ravel(), to=view.neighbours)

    def on_message(self, message: Message, view: View, state: State) -> None:
        heard = state.heard.ravel()
        for position in range(len(message.values)):
            heard[position] += message.values[position]


@functools.lru_cache(maxsize=1)
def _gossip(links: bytes, n_agents: int) -> tuple[float, float]:
    """A link's weight in P, and λ. Rounding makes λ the same on every machine."""
    adjacency = np.frombuffer(links, np.bool_).reshape(n_agents, n_agents)
    degrees = adjacency.sum(axis=1)
    weight = 1 / (1 + degrees.max())
    sizes = np.sort(np.abs(np.linalg.eigvalsh(weight * adjacency + np.diag(1 - weight * degrees))))
    return weight, round(sizes[:-1].max(initial=0), 10) or 1e-300


@compiled_helper
def _mix(view: View, state: DDUCB.State, n_steps_done: int) -> None:
    """Chebyshev's recurrence, scaled: new = factor·P·table + (1 − factor)·the table before."""
    if n_steps_done == 0:
        factor = 1.0
        state.factor = 2.0
    else:
        factor = state.factor = 1 / (1 - state.eigenvalue**2 * state.factor / 4)
    table = state.mixing.ravel()
    before = state.mixing_before.ravel()
    heard = state.heard.ravel()
    link_weight = state.link_weight
    own_weight = 1 - link_weight * len(view.neighbours)
    for item in range(len(table)):
        averaged = own_weight * table[item] + link_weight * heard[item]
        table[item], before[item] = factor * averaged + (1 - factor) * before[item], table[item]
        heard[item] = 0


@compiled_helper
def _start_stage(view: View, state: DDUCB.State, is_first: bool) -> None:
    for row in (_SUMS, _COUNTS):
        for arm in range(view.n_arms):
            state.settled[row, arm] += state.mixing[row, arm]
            state.mixing[row, arm] = state.own[row, arm]
            state.own[row, arm] = 0
            if not is_first:
                state.working[row, arm] = state.settled[row, arm]
    n_slots = state.steps_per_stage * state.slots_per_step
    s = view.n_arms if is_first else (view.slot - 1 - n_slots) * view.n_agents
    state.log_s = math.log(s)
    record(view, "stage_slots", n_slots)
