"""The tasks for learners. They never change: a change makes a new version of the name.

Each episode draws its means, its local sets, its periods, and its delay if it has a channel.
"""

from collections.abc import Callable
from typing import NamedTuple

from fccma2b_env.problem.problem import Problem


def small() -> Problem:
    """A first task for a learner: 5 arms, 3 agents and 200 slots."""
    periods = [[1, 1, 1], [1, 2, 3], [2, 1, 2], [1, 4, 1]]
    vary = {"periods": periods, "delay": [0, 1, 2, 4]}
    return Problem(n_arms=5, arms_per_agent=2, horizon=200, vary=vary)


def delay() -> Problem:
    """News takes 10 to 60 of the 300 slots to reach the others."""
    periods = [[1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 3, 2]]
    vary = {"periods": periods, "delay": [10, 20, 40, 60]}
    return Problem(n_arms=10, arms_per_agent=4, horizon=300, vary=vary)


def fast_slow() -> Problem:
    """Some of six agents decide in every slot, and the others once in 5 to 20."""
    periods = [
        [1, 1, 1, 10, 10, 10],
        [1, 20, 1, 20, 5, 5],
        [1, 10, 10, 5, 20, 1],
        [1, 1, 20, 1, 1, 20],
    ]
    return Problem(
        n_arms=12, arms_per_agent=3, horizon=400, vary={"periods": periods, "delay": [0, 2, 5]}
    )


def large() -> Problem:
    """30 arms and 10 agents, with 300 slots to find the best."""
    periods = [[1] * 10, [1, 2] * 5, [1, 2, 3, 4, 5] * 2]
    vary = {"periods": periods, "delay": [0, 2, 5, 10]}
    return Problem(n_arms=30, arms_per_agent=9, horizon=300, vary=vary)


def talk() -> Problem:
    """Each message costs 0.05, so a learner must also choose when to send."""
    periods = [[1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 3, 2]]
    vary = {"periods": periods, "delay": [0, 1, 2]}
    return Problem(n_arms=8, arms_per_agent=3, horizon=300, message_cost=0.05, vary=vary)


def signal() -> Problem:
    """Each agent sees 2 of 8 arms, and can tell the others only one of 8 symbols."""
    periods = [[1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 3, 2]]
    vary = {"periods": periods, "delay": [0, 1, 2]}
    return Problem(
        n_arms=8, arms_per_agent=2, horizon=300, channel="symbols", n_symbols=8, vary=vary
    )


def collide() -> Problem:
    """Four agents must spread over 8 arms without a word, since those that share one earn 0."""
    vary = {"periods": [[1, 1, 1, 1], [1, 1, 1, 2], [1, 2, 1, 2]]}
    return Problem(
        n_arms=8, arms_per_agent=8, horizon=300, channel="none", payoff="collisions", vary=vary
    )


def drift() -> Problem:
    """Each agent sees one of 4 arms, whose means wander, so that old observations mislead."""
    periods = [[1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 3, 2]]
    vary = {"periods": periods, "delay": [0, 1, 2]}
    payoff = {"use": "drift", "step": 0.02}
    return Problem(n_arms=4, arms_per_agent=1, horizon=1_200, payoff=payoff, vary=vary)


TASKS: dict[str, Callable[[], Problem]] = {
    "small-v0": small,
    "delay-v0": delay,
    "fast-slow-v0": fast_slow,
    "large-v0": large,
    "talk-v0": talk,
    "signal-v0": signal,
    "collide-v0": collide,
    "drift-v0": drift,
}


class TaskOptions(NamedTuple):
    """The options of an environment that a task's name brings."""

    action_mode: str = "arm"
    running_totals: bool = True


_OPTIONS = {
    "talk-v0": TaskOptions(action_mode="broadcast"),
    "signal-v0": TaskOptions(action_mode="signal"),
    "drift-v0": TaskOptions(running_totals=False),
}


def options_of(problem: object) -> TaskOptions:
    """Anything but a task's name brings the usual ones."""
    return _OPTIONS.get(problem, TaskOptions()) if isinstance(problem, str) else TaskOptions()
