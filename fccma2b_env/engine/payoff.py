"""A payoff in an episode: what it is handed, when it is called, and the checks on what it writes.

The episode reaches these steps by their addresses, so they are compiled only for those who use
them.
"""

import copy
import inspect
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from fccma2b_env.engine.model.arms import Arms, draw_reward, gap_of, weigh_arms
from fccma2b_env.engine.model.clock import Clock
from fccma2b_env.engine.model.knowledge import Observable
from fccma2b_env.engine.rewards import Rewards
from fccma2b_env.engine.world import PayWorld, RedirectWorld, ShowWorld, World, open_world
from fccma2b_env.jit.calls import call_method, key_of_text
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Floats, Floats2D, InPython, Ints, Keys, ReadInts, as_index
from fccma2b_env.jit.states import FlatState, n_words, state_in, write_state
from fccma2b_env.jit.structs import Struct
from fccma2b_env.jit.templates import address_of, method, state_of
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.payoff_setting import is_ours, metrics_of, sees_pulls
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys

_START, _SHOW, _PAY, _REDIRECT = _METHODS = range(4)  # each method has its own draws
_ROUNDING = 1e-9  # of a slot's regret
_BLAME = "Raised by the payoff"


class Payoff(Struct):
    """This episode's copy of a payoff, with the parts of the episode that it works on."""

    clock: Clock
    arms: Arms
    rewards: Rewards
    actions: Ints
    chosen: Ints  # the same, with −1 for those who do not decide
    intended: Ints  # the same before `redirect`
    totals: Floats
    showing: ShowWorld
    redirecting: RedirectWorld
    paying: PayWorld
    keys: Keys
    # For `call_at`.
    show: int  # 0 if it has no such method
    redirect: int  # likewise
    pay: int
    parameters: int

    pays_in_python: bool
    has_signal: bool
    means_are_fixed: bool
    lowest: float  # of a mean or an observed value
    highest: float
    is_running: bool  # so an error is the payoff's
    regret_fell: bool

    # The means as shown, if plain Python could later write them in an array that it has kept.
    shown_means: Floats2D

    played: InPython[Any]
    rule: InPython[Any]  # which owns the parameters
    seed: InPython[int]
    takers_of_state: InPython[set[str]]

    def link(self) -> None:
        """The addresses are this process's."""
        played = self.played
        kinds = (self._numba_type_,) * 2
        rule = self.rule = played._compiled() if hasattr(played, "_compiled") else None
        self.parameters = rule.parameters.address if rule else self.address
        self.pays_in_python = hasattr(played, "pay") and not rule
        if rule and hasattr(played, "pay"):
            self.pay = rule.address("pay")
        else:
            self.pay = address_of(_pay_in_python, kinds)
        if hasattr(played, "show"):
            self.show = rule.address("show") if rule else address_of(_show_in_python, kinds)
        if hasattr(played, "redirect"):
            self.redirect = (
                rule.address("redirect") if rule else address_of(_redirect_in_python, kinds)
            )

    def __reduce__(self) -> Any:
        new, arguments, state = super().__reduce__()
        return new, arguments, state | {"rule": None}  # it holds addresses

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.link()

    def _call_show(self) -> None:
        self._call("show", self.showing)

    def _call_redirect(self) -> None:
        self._call("redirect", self.redirecting)

    def _call_pay(self) -> None:
        self._call("pay", self.paying)

    def _call(self, name: str, world: ShowWorld | RedirectWorld | PayWorld) -> None:
        states = [state_in(self.played.State, world._state)] if name in self.takers_of_state else []
        getattr(self.played, name)(World(world, name), *states)

    def _refuse_shown(self, agent: int) -> None:
        means = self.showing.means[agent]
        features = self.showing.features[agent]
        if not np.isfinite(features).all():
            self._refuse(f"features[{agent}]", features[~np.isfinite(features)][0], "finite")
        if not (is_valid := (means >= self.lowest) & (means <= self.highest)).all():
            self._refuse(f"means[{agent}]", means[~is_valid][0], self._range_in_words())
        raise ValueError(
            f"{self._who_and_when()} wrote world.means, which the problem's changes or outcomes "
            "fix. Give one or the other."
        )

    def _refuse_kept_means(self) -> None:
        raise ValueError(
            f"{self._who_and_when()} changed the means in pay or redirect, through an array that "
            "it has kept. Keep world.means.copy(), and write world.means in show."
        )

    def _refuse_redirected(self, agent: int) -> None:
        rule = f"an arm from 0 to {self.redirecting.n_arms - 1}"
        self._refuse(f"arms[{agent}]", self.chosen[agent], rule)

    def _refuse_paid(self, agent: int) -> None:
        for name in ("rewards", "regrets", "signals"):
            if not np.isfinite(value := getattr(self.paying, name)[agent]):
                self._refuse(f"{name}[{agent}]", value, "finite")
        if np.isinf(known := self.paying.known_rewards[agent]):
            self._refuse(f"known_rewards[{agent}]", known, "finite, or NaN")
        if (signal := self.paying.signals[agent]) != 0 and not self.has_signal:
            self._refuse(f"signals[{agent}]", signal, "0, unless the payoff has has_signal = True")
        self._refuse(f"observed[{agent}]", self.paying.observed[agent], self._range_in_words())

    def _range_in_words(self) -> str:
        return "finite" if self.lowest < 0 else "from 0 to 1, unless rewards are Gaussian"

    def _refuse(self, field: str, value: float, rule: str) -> None:
        raise ValueError(
            f"{self._who_and_when()} left {value:g} in world.{field}, which must be {rule}."
        )

    def _who_and_when(self) -> str:
        name = type(self.played).__name__
        return f"With seed {self.seed} in slot {self._slot()}, the payoff {name}"

    def _slot(self) -> int:
        return max(self.showing._slot, self.redirecting._slot, self.paying._slot)


def new_payoff(
    problem: Problem,
    clock: Clock,
    arms: Arms,
    observable: Observable,
    rewards: Rewards,
    actions: Ints,
    totals: Floats,
) -> Payoff:
    chosen = actions.copy()
    largest = sys.float_info.max
    may_keep_means = sees_pulls(problem.payoff) and not hasattr(problem.payoff, "_compiled")
    metric_names = tuple(metrics_of(problem.payoff))
    shown = {
        "local": observable.local,
        "means": arms.means,
        "features": observable.features,
        "_deciders": actions.copy(),
        "_horizon": problem.horizon,
        "_state": np.zeros(0, dtype=np.int64),
        "_metric_names": metric_names,
        "_metric_keys": np.array([*map(key_of_text, metric_names)], dtype=np.int64),
    }
    return Payoff(
        clock=clock,
        arms=arms,
        rewards=rewards,
        actions=actions,
        chosen=chosen,
        intended=actions.copy(),
        totals=totals,
        # `show` runs as the slot before ends, so what it adds waits until its own is played.
        showing=ShowWorld(**shown, _totals=totals.copy()),
        redirecting=RedirectWorld(**shown, _totals=totals, arms=chosen),
        paying=PayWorld(
            **shown,
            _totals=totals,
            arms=chosen,
            rewards=rewards.earned,
            regrets=rewards.lost,
            observed=rewards.observed,
            signals=rewards.signals,
            known_rewards=rewards.known,
        ),
        shown_means=np.zeros(arms.means.shape if may_keep_means else (0, 0)),
        has_signal=problem.has_signal,
        means_are_fixed=problem.means_are_fixed,
        lowest=-largest if problem.gaussian_sd else 0.0,
        highest=largest if problem.gaussian_sd else 1.0,
    )


def start_payoff(payoff: Payoff, instance: Instance[Problem]) -> None:
    problem = instance.problem
    given = instance.problem.payoff
    # Even a compiled one's `start` may change a parameter in place. Ours do not.
    own = given if is_ours(given) else copy.deepcopy(given)
    played = payoff.played = given if hasattr(given, "_compiled") else own
    payoff.seed = instance.seed
    payoff.keys = keys(instance.seed, Stream.PAYOFF, len(_METHODS))
    state = _new_state(played, problem)
    payoff.takers_of_state = set() if state is None else _takers_of_state(type(played))
    payoff.is_running = True
    payoff.link()
    if hasattr(played, "start"):
        payoff.showing._key = payoff.keys[_START]
        states = [state] if "start" in payoff.takers_of_state else []
        own.start(World(payoff.showing, "start", problem=problem), *states)
    if state is not None:
        row = np.zeros(n_words(state), dtype=np.int64)
        write_state(state, row)
        for world in (payoff.showing, payoff.redirecting, payoff.paying):
            world._state = row
    take_shown(payoff, payoff.arms.clients)


def _new_state(played: Any, problem: Problem) -> FlatState | None:
    cls = getattr(played, "State", None)
    if not (isinstance(cls, type) and issubclass(cls, FlatState)):
        return None
    return cls(n_arms=problem.n_arms, n_agents=problem.n_agents)


def _takers_of_state(cls: type) -> set[str]:
    methods = {name: getattr(cls, name, None) for name in ("start", "show", "redirect", "pay")}
    return {
        name for name, own in methods.items() if own and len(inspect.signature(own).parameters) > 2
    }


def blame_payoff(error: BaseException, payoffs: Iterable[Payoff | None]) -> None:
    """Add a note to an error that came out of one of these."""
    for payoff in payoffs:
        if payoff is not None and payoff.is_running:
            payoff.is_running, name = False, type(payoff.played).__name__
            error.add_note(f"{_BLAME} {name} with seed {payoff.seed} in slot {payoff._slot()}.")


def payoffs_blame(error: BaseException) -> str | None:
    """The note on an error that a payoff raised."""
    return next((note for note in getattr(error, "__notes__", ()) if note.startswith(_BLAME)), None)


@inlined
def _open_showing(payoff: Payoff) -> None:
    clock = payoff.clock
    payoff.is_running = True
    open_world(payoff.showing, payoff.keys[_SHOW], clock.slot, clock.deciders[: clock.n_deciders])


@kernel
def take_shown(payoff: Payoff, agents: ReadInts) -> None:
    """Check all means, since a sleeping agent's count too. Then check some agents' features, and
    measure their gaps anew."""
    arms = payoff.arms
    features = payoff.showing.features
    lowest = payoff.lowest
    highest = payoff.highest
    for agent in arms.clients:
        is_valid = True
        means = arms.means[agent]
        for arm in range(len(means)):
            is_valid &= (lowest <= means[arm]) & (means[arm] <= highest)
        for arm in range(len(means) if payoff.means_are_fixed else 0):
            is_valid &= means[arm] == arms.segment_means[arms.segment, arm]
        if not is_valid:
            call_method(payoff, "_refuse_shown", (agent,))
    for agent in agents:
        is_valid = True
        for arm in range(arms.means.shape[1]):
            for feature in range(features.shape[2]):
                is_valid &= np.isfinite(features[agent, arm, feature])
        if not is_valid:
            call_method(payoff, "_refuse_shown", (agent,))
    weigh_arms(arms, agents)
    payoff.is_running = False


@inlined
def _open_redirecting(payoff: Payoff) -> None:
    clock = payoff.clock
    deciders = clock.deciders[: clock.n_deciders]
    open_world(payoff.redirecting, payoff.keys[_REDIRECT], clock.slot, deciders)
    for agent in range(len(clock.active)):
        payoff.intended[agent] = payoff.actions[agent] if clock.active[agent] else -1
        payoff.chosen[agent] = payoff.intended[agent]
    payoff.is_running = True


@inlined
def _take_redirected(payoff: Payoff) -> None:
    """A stand-in follows from what the agent knew, and so stays that of the arm that it chose."""
    stand_ins = payoff.rewards.stand_ins
    for agent in payoff.redirecting.deciders:
        arm = payoff.chosen[agent]
        if not 0 <= arm < payoff.redirecting.n_arms:
            call_method(payoff, "_refuse_redirected", (agent,))
        if stand_ins.shape[1] > 0:
            stand_ins[agent, arm] = stand_ins[agent, payoff.intended[agent]]
        payoff.actions[agent] = arm
    payoff.is_running = False


@inlined
def _open_paying(payoff: Payoff) -> None:
    for metric in range(len(payoff.totals)):
        payoff.totals[metric] += payoff.showing._totals[metric]
        payoff.showing._totals[metric] = 0.0
    clock = payoff.clock
    arms = payoff.arms
    world = payoff.paying
    open_world(world, payoff.keys[_PAY], clock.slot, clock.deciders[: clock.n_deciders])
    for index in range(len(clock.active)):
        agent = as_index(index)
        arm = -1
        reward = 0.0
        gap = 0.0
        is_local = False
        if clock.active[agent]:
            arm = payoff.actions[agent]
            is_local = arms.local[agent, as_index(arm)]
            reward = draw_reward(arms, agent, as_index(arm), is_local, clock.slot)
            gap = gap_of(arms, agent, as_index(arm), is_local)
        payoff.chosen[agent] = arm
        world.rewards[agent] = reward
        world.regrets[agent] = gap
        world.observed[agent] = reward if is_local else np.nan
        world.signals[agent] = 0.0
        world.known_rewards[agent] = np.nan
    payoff.is_running = True


@inlined
def _take_paid(payoff: Payoff) -> None:
    clock = payoff.clock
    world = payoff.paying
    regret = 0.0
    for turn in range(clock.n_deciders):
        agent = clock.deciders[as_index(turn)]
        observed = world.observed[agent]
        signal = world.signals[agent]
        is_invalid = (
            not abs(world.rewards[agent]) + abs(world.regrets[agent]) + abs(signal) < np.inf
        )
        is_invalid |= (observed < payoff.lowest) | (observed > payoff.highest)
        is_invalid |= abs(world.known_rewards[agent]) == np.inf
        if is_invalid | ((signal != 0) & (not payoff.has_signal)):
            call_method(payoff, "_refuse_paid", (agent,))
        payoff.rewards.was_observed[agent] = not np.isnan(observed)
        regret += world.regrets[agent]
    payoff.regret_fell |= regret < -_ROUNDING
    payoff.is_running = False


@kernel
def _show_in_python(_: Payoff, payoff: Payoff) -> int:
    _open_showing(payoff)
    call_method(payoff, "_call_show", ())
    take_shown(payoff, payoff.showing.deciders)
    return 0


@kernel
def _redirect_in_python(_: Payoff, payoff: Payoff) -> int:
    _open_redirecting(payoff)
    _note_means(payoff)
    call_method(payoff, "_call_redirect", ())
    _require_noted_means(payoff)
    _take_redirected(payoff)
    return 0


@kernel
def _pay_in_python(_: Payoff, payoff: Payoff) -> int:
    _open_paying(payoff)
    if payoff.pays_in_python:
        _note_means(payoff)
        call_method(payoff, "_call_pay", ())
        _require_noted_means(payoff)
    _take_paid(payoff)
    return 0


@kernel
def _note_means(payoff: Payoff) -> None:
    means = payoff.arms.means.reshape(-1)
    shown = payoff.shown_means.reshape(-1)
    for cell in range(len(shown)):
        shown[cell] = means[cell]


@kernel
def _require_noted_means(payoff: Payoff) -> None:
    means = payoff.arms.means.reshape(-1)
    shown = payoff.shown_means.reshape(-1)
    is_same = True
    for cell in range(len(shown)):
        is_same &= shown[cell] == means[cell]
    if not is_same:
        call_method(payoff, "_refuse_kept_means", ())


# The templates into which a compiled payoff's methods are compiled.


def show(parameters: Any, payoff: Payoff) -> int:
    _open_showing(payoff)
    method(parameters, payoff.showing, *state_of(payoff.showing._state))
    take_shown(payoff, payoff.showing.deciders)
    return 0


def redirect(parameters: Any, payoff: Payoff) -> int:
    _open_redirecting(payoff)
    method(parameters, payoff.redirecting, *state_of(payoff.redirecting._state))
    _take_redirected(payoff)
    return 0


def pay(parameters: Any, payoff: Payoff) -> int:
    _open_paying(payoff)
    method(parameters, payoff.paying, *state_of(payoff.paying._state))
    _take_paid(payoff)
    return 0


TEMPLATES = {each.__name__: (each, Payoff, ("world",)) for each in (show, redirect, pay)}
