"""The one reading of "a Problem, a scenario's name, or settings as keywords"."""

from collections.abc import Mapping
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.scenarios import SCENARIOS


def as_problem(
    problem: Problem | str | Mapping[str, Any] | None = None, /, **settings: Any
) -> Problem:
    if problem is None:
        return Problem(**settings)
    if isinstance(problem, Mapping):
        problem = Problem(**problem)
    if isinstance(problem, str):
        problem = SCENARIOS[checks.choice("scenario", problem, SCENARIOS)]()
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must be a Problem or a scenario's name; got {checks.shown(problem)}."
        )
    return problem.replace(**settings)


def scenario(name: str, **settings: Any) -> Problem:
    """A built-in problem, such as "routing", with any of its settings changed."""
    return as_problem(name, **settings)
