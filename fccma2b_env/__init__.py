"""Cooperative bandits with asynchronous agents and constrained feedback (FC-CMA2B)."""

from fccma2b_env import _start  # noqa: F401

# isort: split
import importlib
import sys
from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

if TYPE_CHECKING:
    from fccma2b_env.envs.aec import env
    from fccma2b_env.envs.agents import make_agents
    from fccma2b_env.envs.parallel import parallel_env
    from fccma2b_env.envs.vector import vector_env
    from fccma2b_env.evaluation.compare import compare
    from fccma2b_env.evaluation.evaluate import evaluate
    from fccma2b_env.evaluation.result import Result
    from fccma2b_env.evaluation.trace import trace
    from fccma2b_env.evaluation.tune import tune
    from fccma2b_env.policy import compiled_payoff, compiled_policy
    from fccma2b_env.policy.registry import with_sharing
    from fccma2b_env.problem import theory
    from fccma2b_env.problem.lookup import scenario
    from fccma2b_env.problem.problem import Problem
    from fccma2b_env.readers.networks import from_network
    from fccma2b_env.readers.tables import from_table
    from fccma2b_env.studies.results import load_results
    from fccma2b_env.studies.run import run_study
    from fccma2b_env.studies.study import Study

__all__ = [
    "Problem",
    "Result",
    "Study",
    "compare",
    "compiled_payoff",
    "compiled_policy",
    "env",
    "evaluate",
    "from_network",
    "from_table",
    "load_results",
    "make_agents",
    "parallel_env",
    "run_study",
    "scenario",
    "theory",
    "trace",
    "tune",
    "vector_env",
    "with_sharing",
]

# Each is loaded on first use, so that importing the package loads neither Numba nor pandas.
_HOMES = {
    "Problem": "problem.problem",
    "Result": "evaluation.result",
    "Study": "studies.study",
    "compare": "evaluation.compare",
    "compiled_payoff": "policy",
    "compiled_policy": "policy",
    "env": "envs.aec",
    "evaluate": "evaluation.evaluate",
    "from_network": "readers.networks",
    "from_table": "readers.tables",
    "load_results": "studies.results",
    "make_agents": "envs.agents",
    "parallel_env": "envs.parallel",
    "run_study": "studies.run",
    "scenario": "problem.lookup",
    "theory": "problem.theory",
    "trace": "evaluation.trace",
    "tune": "evaluation.tune",
    "vector_env": "envs.vector",
    "with_sharing": "policy.registry",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name == "payoffs":
        return importlib.import_module(f"{__name__}.payoffs")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return home if name == "theory" else getattr(home, name)


def __dir__() -> list[str]:
    return __all__


# The pickles of a Result from versions 0.1 to 0.3 name this module.
for _old_home in ("benchmark", "benchmark.results"):
    sys.modules[f"{__name__}.{_old_home}"] = sys.modules[__name__]


def _register(name: str, **kwargs: Any) -> None:
    name = f"fccma2b/{name}"
    gymnasium.register(name, "fccma2b_env.envs.single:SingleAgentBandit", kwargs=kwargs)
    if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
        pettingzoo.register("aec", name, "fccma2b_env.envs.aec:env", kwargs=kwargs)
        pettingzoo.register(
            "parallel", name, "fccma2b_env.envs.parallel:parallel_env", kwargs=kwargs
        )


_register("FCCMA2B-v0")
for _task in ("small", "delay", "fast-slow", "large", "talk", "signal", "collide", "drift"):
    _register(f"{_task}-v0", problem=f"{_task}-v0")
