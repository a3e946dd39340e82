"""What the JAX form takes from a problem and its options. It refuses all else by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.model.clock import rate_fractions
from fccma2b_env.envs.base import BaseEnv
from fccma2b_env.payoffs import Collisions, Drift
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import SETTINGS

_MOST_DECISIONS = 10**9  # counts have 32 bits
_MAY_VARY = {"means", "local_arms", "arms_per_agent", "periods", "rates", "delay", "message_cost"}
_FIXED = {"n_arms", "n_agents", "horizon", "activation", "channel", "n_symbols", "vary"}
_WORDS = {"arm_labels", "agent_labels", "notes"}
_PARTLY: dict[str, tuple[Callable[[Any], bool], str]] = {
    "means": (lambda means: np.ndim(means) == 1, "one mean for each arm"),
    "delay": (lambda delay: np.ndim(delay) == 0, "one delay for all pairs"),
    "sharing": (lambda name: name in ("immediate", "none"), '"immediate" and "none"'),
    "payoff": (lambda payoff: type(payoff) in (Collisions, Drift), '"collisions" and "drift"'),
}
_OPTIONS = {
    "observation_mode": ("flat", "arms"),
    "action_mode": ("arm", "broadcast", "signal"),
    "by_sender": (False,),
    "render_mode": (None,),
}


@dataclass(frozen=True, eq=False)
class Model:
    """All that is fixed when JAX traces. Each array has a row for each value that `vary` draws."""

    n_arms: int
    n_agents: int
    horizon: int
    last_slot: int  # the horizon, or `max_cycles`

    means: NDArray[np.float32] | None  # None if each episode draws them
    local: NDArray[np.bool_] | None  # likewise
    arms_per_agent: NDArray[np.int32]
    rates: NDArray[np.int32]  # [value, 2, agent]: numerators and denominators
    delays: NDArray[np.int32]
    message_costs: NDArray[np.float32]

    decides_at_random: bool
    collision_feedback: str | None
    drift_step: float | None

    sending: str  # "immediate", "broadcast", "signal" or "none"
    n_symbols: int
    running_totals: bool
    observation_mode: str
    reward_mode: str
    common_reward: bool

    @property
    def has_signal(self) -> bool:
        return self.collision_feedback in ("sensing", "flag")

    @property
    def n_send_options(self) -> int:
        return {"broadcast": 2, "signal": 1 + self.n_symbols}.get(self.sending, 1)


def model_of(env: BaseEnv) -> Model:
    problem = env.problem
    _refuse_options(env)
    for alternative in problem.alternatives:
        _refuse_settings(alternative)
    _refuse_varied(problem)
    if problem.n_agents * problem.horizon > _MOST_DECISIONS:
        raise ValueError(f"The JAX form takes n_agents × horizon up to {_MOST_DECISIONS:,}.")

    def table(read: Callable[[Problem], Any], dtype: Any, *settings: str) -> NDArray[Any]:
        return np.array([read(each) for each in _variations(problem, settings)], dtype)

    means = local = None
    if problem.means is not None:
        means = table(lambda each: each.means, np.float32, "means")
    if problem.local_arms is not None:
        local = table(lambda each: each.instance(0).local, np.bool_, "local_arms")
    protocol = problem.sharing if problem.channel == "any" else "none"
    return Model(
        n_arms=problem.n_arms,
        n_agents=problem.n_agents,
        horizon=problem.horizon,
        last_slot=env._last_slot,
        means=means,
        local=local,
        arms_per_agent=table(lambda each: each.arms_per_agent or 0, np.int32, "arms_per_agent"),
        rates=table(_rate_fractions, np.int32, "periods", "rates"),
        delays=table(lambda each: min(each.horizon, int(each.delay or 0)), np.int32, "delay"),
        message_costs=table(lambda each: each.message_cost, np.float32, "message_cost"),
        decides_at_random=problem.activation == "random",
        collision_feedback=getattr(problem.payoff, "feedback", None),
        drift_step=getattr(problem.payoff, "step", None),
        sending=protocol if env.action_mode == "arm" else env.action_mode,
        n_symbols=env._spec.n_symbols,
        running_totals=env.running_totals,
        observation_mode=env.observation_mode,
        reward_mode=env.reward_mode,
        common_reward=env.common_reward,
    )


def _variations(problem: Problem, settings: tuple[str, ...]) -> list[Problem]:
    """A problem for each value that `vary` draws of one of these settings."""
    fixed = problem.alternatives[0]
    for name in settings:
        if name in problem.vary:
            return [fixed.replace(**{name: value}) for value in problem.vary[name]]
    return [fixed]


def _rate_fractions(problem: Problem) -> NDArray[np.int64]:
    return np.minimum(rate_fractions(problem), _MOST_DECISIONS + 1)


def _refusal(what: str, instead: str = "") -> ValueError:
    only = f" It has only {instead}." if instead else ""
    return ValueError(f"The JAX form does not have {what}.{only} The other forms have it.")


def _refuse_options(env: BaseEnv) -> None:
    for name, supported in _OPTIONS.items():
        if (value := getattr(env, name)) not in supported:
            raise _refusal(f"{name}={value!r}", ", ".join(map(repr, supported)))


def _refuse_settings(problem: Problem) -> None:
    for name, given in problem.given.items():
        if SETTINGS[name].is_default(given):
            continue
        if name in _PARTLY:
            is_supported, supported = _PARTLY[name]
            if not is_supported(getattr(problem, name)):
                raise _refusal(f"{name}={checks.shown(given)}", supported)
        elif name not in _MAY_VARY | _FIXED | _WORDS:
            raise _refusal(f"the setting {name}")


def _refuse_varied(problem: Problem) -> None:
    for name, values in problem.vary.items():
        if name not in _MAY_VARY | _WORDS:
            raise _refusal(f"vary for {name}")
        if any(value is None for value in values):
            raise _refusal(f"None among the values of vary for {name}")
