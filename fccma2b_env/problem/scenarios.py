"""Problems that users get by name."""

from collections.abc import Callable

from fccma2b_env.problem.problem import Problem

SCENARIOS: dict[str, Callable[[], Problem]] = {}
