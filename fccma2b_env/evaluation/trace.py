"""One episode, decision by decision."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.comms.log import DECISION, NARROWING, list_messages, new_log
from fccma2b_env.engine.episode import Episode, stats_of
from fccma2b_env.evaluation.batch import require_room_to_play
from fccma2b_env.players.runner import Team
from fccma2b_env.policy.declarations import refuse_if_unsuited
from fccma2b_env.policy.parameters import label_of
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import checked_seed
from fccma2b_env.reports import formats

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_BYTES_PER_MESSAGE = 120  # in a frame, and while that is made


class Trace:
    """What happened in one episode, in the slots and to the agents that were asked for.

    Attributes:
        instance: The episode's ground truth.
        stats: The whole team's totals, at the last slot that was traced.
    """

    def __init__(
        self, label: str, instance: Instance[Problem], episode: Episode, slots: tuple[int, int]
    ) -> None:
        self.instance = instance
        self.stats = stats_of(episode, instance.problem)
        self._label = label
        self._episode = episode
        self._slots = slots
        log = episode.channel.log
        self._truth = (
            None if hasattr(instance.problem.payoff, "show") else _truth(instance, episode)
        )
        self._decisions = np.asarray(log.decisions[: log.n_decisions])
        self._sendings = np.asarray(log.sendings[: log.n_sendings])

    def _frame(self, *columns: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({name: self._decisions[name] for name in columns})

    @cached_property
    def decisions(self) -> "pd.DataFrame":
        """A row for each pull: slot, agent, arm, observed, reward, and that pull's regret.

        Under `feedback_delay`, `observed` says that its feedback is on its way.
        """
        return self._frame("slot", "agent", "arm", "observed", "reward", "regret")

    @cached_property
    def estimates(self) -> "pd.DataFrame":
        """For the same rows, the agent's count and mean of the best arm after that slot's pulls."""
        return self._frame("slot", "agent", "count", "mean")

    @cached_property
    def messages(self) -> "pd.DataFrame":
        """A row for each message: sent_slot, sender, receiver, kind, arm, numbers and landed_slot.

        The last is missing if the message is lost, or is still on its way at the horizon.
        """
        import pandas as pd

        episode = self._episode
        log = self._episode.channel.log
        routes = episode.channel.routes
        is_instant = episode.observable.knowledge.is_common
        count = list_messages(log, routes, is_instant, np.empty((3, 0), dtype=np.int64))
        require_memory(count * _BYTES_PER_MESSAGE, f"Listing {count:,} messages", NARROWING)
        list_messages(log, routes, is_instant, listed := np.empty((3, count), dtype=np.int64))
        sending, receiver, due = listed
        names = ("sent_slot", "sender", "receiver", "kind", "arm", "numbers")
        columns = {name: self._sendings[name][sending] for name in names} | {"receiver": receiver}
        landed = pd.arrays.IntegerArray(due, mask=due > self.instance.problem.horizon)
        return pd.DataFrame(columns | {"landed_slot": landed}, copy=False)

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Who pulled what and when, who sent, the best arm's estimates, and the regret."""
        from fccma2b_env.reports.trace_plot import draw_trace

        agents = np.flatnonzero(self._episode.channel.log.follows)
        title = f"{self._label}, seed {self.instance.seed}"
        logs = self._decisions, self._sendings
        truth = self.instance.problem, self._truth
        return draw_trace(figure, title, *truth, agents, self._slots, self.stats, *logs)

    def __repr__(self) -> str:
        return (
            f"Trace({self._label}, seed {self.instance.seed}, {len(self._decisions):,} decisions, "
            f"regret {self._decisions['regret'].sum():,.1f})"
        )

    def _agent_rows(self) -> formats.Rows:
        problem = self.instance.problem
        rows = []
        decisions = self._decisions[self._decisions["agent"].argsort(kind="stable")]
        agents, starts = np.unique(decisions["agent"], return_index=True)
        for agent, its_rows in zip(agents, np.split(decisions, starts[1:]), strict=False):
            rows.append(
                {
                    "agent": problem.agent_labels[agent],
                    "decisions": float(len(its_rows)),
                    "regret": float(its_rows["regret"].sum()),
                    "pulled most": problem.arm_labels[np.bincount(its_rows["arm"]).argmax()],
                    "its count of the best arm": float(its_rows["count"][-1]),
                    "its mean of it": float(its_rows["mean"][-1])
                    if its_rows["count"][-1]
                    else np.nan,
                }
            )
            if (answer := self.stats.answers[agent]) >= 0:
                slot = self.stats.answer_slots[agent]
                rows[-1]["answer"] = f"{problem.arm_labels[answer]}, in slot {slot:,}"
        return rows or [{"decisions": 0}]

    def _repr_html_(self) -> str:
        return formats.as_html(formats.readable(self._agent_rows()))


def trace(
    policy: object,
    problem: Problem | str | None = None,
    seed: int = 0,
    *,
    slots: tuple[int, int] | None = None,
    agents: Sequence[int] | None = None,
    **settings: Any,
) -> Trace:
    """Play one episode, and keep every decision and message.

    Args:
        policy: A policy, a registered name, or a list with one of those per agent.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        seed: The episode's seed: `result.seeds[r]` replays run r of a result.
        slots: Keep only the slots from the first to the last of these.
        agents: Keep only these agents' decisions, and the messages from or to them.

    Example:
        >>> problem = Problem(n_arms=5, periods=[1, 2], horizon=100)
        >>> len(trace("aae-lcb", problem, seed=7).decisions)
        150
    """
    problem = as_problem(problem, **settings)
    policies = as_team(policy, problem.n_agents)
    refuse_if_unsuited(policies, problem, [checked_seed(seed)])
    require_room_to_play(policies, problem, 1)
    instance = problem.instance(seed)
    first, last = _checked_slots(slots, problem)
    follows = _followed(agents, problem)
    expected = int(instance.rates[follows].sum() * (last - first + 1))
    what = f"A trace of about {expected:,} decisions"
    require_memory(3 * expected * DECISION.itemsize, what, NARROWING)

    runner = Team(policies).start(instance)
    runner.advance(first - 1)
    channel = runner.episode.channel
    channel.log = new_log(follows, _truth(instance, runner.episode).argmax(axis=1), expected)
    channel.is_logged = True
    runner.advance(last)
    label = policy if isinstance(policy, str) else label_of(policies)
    return Trace(label, instance, runner.episode, (first, last))


def _truth(instance: Instance[Problem], episode: Episode) -> NDArray[np.float64]:
    """The average means [segment, arm]. A payoff may have written its own."""
    if instance.problem.payoff is None or instance.problem.means_are_fixed:
        return instance._segment_means
    return episode.arms.means[instance.problem.clients].mean(axis=0, keepdims=True)


def _checked_slots(slots: Any, problem: Problem) -> tuple[int, int]:
    if slots is None:
        return 1, problem.horizon
    if not checks.is_listing(slots) or len(slots) != 2:
        raise ValueError(f"slots must be (first, last); got {checks.shown(slots)}.")
    first = checks.whole("The first of slots", slots[0], 1, problem.horizon)
    return first, min(problem.horizon, checks.whole("The last of slots", slots[1], first))


def _followed(agents: object, problem: Problem) -> NDArray[np.bool_]:
    if agents is None:
        return np.full(problem.n_agents, True)
    follows = np.full(problem.n_agents, False)
    for agent in checks.listing("agents", agents, "agent indices"):
        follows[checks.whole("An agent in agents", agent, 0, problem.n_agents - 1)] = True
    if not follows.any():
        raise ValueError("agents is empty. Leave it out to follow all.")
    return follows
