"""The observation, specified once, and the compiled code that writes it into one array."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.lookups import Lookups, inverse_root, log
from fccma2b_env.engine.model.knowledge import Observable, row_of
from fccma2b_env.jit.compiling import in_turn, inlined, inlined_closure, kernel
from fccma2b_env.jit.fields import Floats2D, Ints, array_type
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem

FEATURES = (
    "mean",
    "smoothed_mean",
    "width",
    "local",
    "last_arm",
    "last_reward",
    "active",
    "time_spent",
    "slot_width",
    "unshared",  # only where agents choose when to share
)
REWARD_FEATURES = ("mean", "smoothed_mean", "last_reward")


@kernel
def write_arm_rows(form: "FlatForm", observable: Observable, first_agent: int, out: Any) -> None:
    """`out` has a row for each agent, of all arms' features end to end. Ours are followed by the
    symbols, and then by a payoff's features and its signal."""
    knowledge = observable.knowledge
    slot = observable.slot[0]
    n_arms = knowledge.counts.shape[1]
    lookups = knowledge.lookups
    n_features = out.shape[1] // n_arms
    slot_width = inverse_root(lookups, slot)
    n_shown = observable.features.shape[2]
    has_signal = len(observable.last_signal) > 0
    n_ours = n_features - n_shown - has_signal - form.n_symbols
    for offset in range(len(out)):
        agent = first_agent + offset
        counts = knowledge.counts[row_of(knowledge, agent)]
        means = knowledge.means[row_of(knowledge, agent)]
        for arm in range(n_arms):
            row = out[offset][arm * n_features :]
            is_last = arm == observable.last_arm[agent]
            row[0] = means[arm]
            row[1] = (counts[arm] * means[arm] + 0.5) / (counts[arm] + 1)
            row[2] = inverse_root(lookups, counts[arm] + 1)
            row[3] = observable.local[agent, arm]
            row[4] = is_last
            row[5] = observable.last_reward[agent] if is_last else 0.0
            row[6] = observable.active[agent]
            row[7] = (slot - 1) / form.horizon
            row[8] = slot_width
            if n_ours == len(FEATURES):
                row[9] = 1 - 1 / math.sqrt(1 + observable.unshared[agent, arm])
            for symbol in range(form.n_symbols):
                row[n_ours + symbol] = 0.0
            for feature in range(n_shown):
                row[n_ours + form.n_symbols + feature] = observable.features[agent, arm, feature]
            if has_signal:
                row[n_features - 1] = observable.last_signal[agent]
        for sender in range(form.n_agents if form.n_symbols > 0 else 0):
            if observable.inbox_symbol[agent, sender] > 0:
                column = observable.inbox_arm[agent, sender] * n_features + n_ours
                column += observable.inbox_symbol[agent, sender] - 1
                out[offset, column] = 1 / (2 - out[offset, column])  # n/(n + 1) of n senders


Singles2D = Annotated[NDArray[np.float32], array_type(np.float32, 2)]
ABSENT = -1


class FlatForm(Struct):
    """Where each part stands in the flat observation, and what scales it to [0, 1]."""

    is_by_arm: bool  # then the rows of `arm_rows` are written instead
    has_options: bool  # whether it has any part that is not always there
    starts: Ints  # in the order of PARTS
    sender_stride: int
    n_arms: int
    n_agents: int
    n_symbols: int
    n_features: int  # a payoff's
    horizon: int
    count_scale: float
    lookups: Lookups


@inlined
def as_it_is(form: FlatForm, value: float) -> float:
    return value


@inlined
def _log_count(form: FlatForm, count: int) -> float:
    return log(form.lookups, 1 + count) * form.count_scale


@inlined
def _time_spent(form: FlatForm, slot: int) -> float:
    return (slot - 1) / form.horizon


@inlined
def _arm_fraction(form: FlatForm, arm: int) -> float:
    return (arm + 1) / form.n_arms


@inlined
def _symbol_fraction(form: FlatForm, symbol: int) -> float:
    return symbol / form.n_symbols


class Part(NamedTuple):
    """One key of the dict observation.

    Attributes:
        read: Its array in an `Observable`, with a row for each agent or one row for all. It runs
            both in Python and compiled.
        axes: Of one agent's value: none for a scalar, which has shape (1,).
        flat_order: Parts by sender come in turns there: all of the first sender's, and so on.
        option: The field of `ObservationSpec` that turns it on; None if it is always there.
    """

    name: str
    read: Callable[[Observable], NDArray[Any]]
    axes: tuple[str, ...]
    dtype: Any
    flat_order: int
    span: Callable[[Problem], tuple[float, float]] = lambda problem: (0, 1)
    scale: Callable[[FlatForm, Any], float] = as_it_is
    option: str | None = None


def team_count(problem: Problem) -> tuple[int, int]:
    return 0, problem.n_agents * problem.horizon


def _own_count(problem: Problem) -> tuple[int, int]:
    return 0, problem.horizon


def reward_span(problem: Problem) -> tuple[float, float]:
    is_unbounded = any(each.gaussian_sd for each in problem.alternatives)
    return (-math.inf, math.inf) if is_unbounded else (0, 1)


def _any_arm(problem: Problem) -> tuple[int, int]:
    return -1, problem.n_arms - 1


def _any_number(problem: Problem) -> tuple[float, float]:
    return -math.inf, math.inf


_ARM = ("arm",)
_SENDER_ARM = ("sender", "arm")
# fmt: off
PARTS = (
    Part("counts", lambda seen: seen.knowledge.counts, _ARM, np.int64, 1, team_count, _log_count),
    Part("means", lambda seen: seen.knowledge.means, _ARM, np.float64, 0, reward_span),
    Part("local", lambda seen: seen.local, _ARM, np.int8, 2),
    Part("active", lambda seen: seen.active, (), np.int8, 3),
    Part("slot", lambda seen: seen.slot, (), np.int64, 4,
         lambda problem: (1, problem.horizon + 1), _time_spent),
    Part("last_arm", lambda seen: seen.last_arm, (), np.int64, 5,
         _any_arm, _arm_fraction),
    Part("last_reward", lambda seen: seen.last_reward, (), np.float64, 6, reward_span),
    Part("last_observed", lambda seen: seen.last_observed, (), np.int8, 7),
    Part("sender_counts", lambda seen: seen.knowledge.sender_counts, _SENDER_ARM, np.int64, 9,
         _own_count, _log_count, option="by_sender"),
    Part("sender_means", lambda seen: seen.knowledge.sender_means, _SENDER_ARM, np.float64, 8,
         reward_span, option="by_sender"),
    Part("unshared", lambda seen: seen.unshared, _ARM, np.int64, 10,
         _own_count, _log_count, option="unshared"),
    Part("inbox_symbol", lambda seen: seen.inbox_symbol, ("peer",), np.int64, 11,
         scale=_symbol_fraction, option="n_symbols"),
    Part("inbox_arm", lambda seen: seen.inbox_arm, ("peer",), np.int64, 12,
         _any_arm, _arm_fraction, option="n_symbols"),
    Part("features", lambda seen: seen.features, ("arm", "feature"), np.float64, 13,
         _any_number, option="features"),
    Part("last_signal", lambda seen: seen.last_signal, (), np.float64, 14,
         _any_number, option="signal"),
)
# fmt: on


def parts_with(**options: int) -> list[Part]:
    return [part for part in PARTS if part.option is None or options.get(part.option)]


def _writer(position: int, part: Part, is_scaled: bool) -> Any:
    name = f"{part.name}_{is_scaled}"
    scale = part.scale if is_scaled else as_it_is
    read = inlined_closure(part.read, f"read_{name}")
    by_arm = "arm" in part.axes
    by_sender = "sender" in part.axes
    by_feature = "feature" in part.axes
    by_peer = "peer" in part.axes

    def write(form: FlatForm, observable: Observable, first_agent: int, out: Any) -> None:
        if form.starts[position] == ABSENT:
            return
        rows = read(observable)
        width = form.n_arms if by_arm else 1
        n_blocks = form.n_agents if by_sender else 1
        if by_feature:
            width *= form.n_features
        if by_peer:
            width = form.n_agents
        for offset in range(len(out)):
            for block in range(n_blocks):
                target = offset * out.shape[1] + form.starts[position] + block * form.sender_stride
                source = (min(first_agent + offset, len(rows) - 1) * n_blocks + block) * width
                if offset > 0 and len(rows) == 1:  # copying is quicker than scaling again
                    for item in range(width):
                        out.flat[target + item] = out.flat[target - out.shape[1] + item]
                else:
                    for item in range(width):
                        out.flat[target + item] = scale(form, rows.flat[source + item])

    return inlined_closure(write, f"write_{name}")


def _writers(is_scaled: bool, are_optional: bool) -> Any:
    parts = [item for item in enumerate(PARTS) if (item[1].option is not None) == are_optional]
    return in_turn([_writer(position, part, is_scaled) for position, part in parts])


_write_scaled = _writers(is_scaled=True, are_optional=False)
_write_scaled_options = _writers(is_scaled=True, are_optional=True)
_write_unscaled = _writers(is_scaled=False, are_optional=False)
_write_unscaled_options = _writers(is_scaled=False, are_optional=True)


@inlined
def write_flat(form: FlatForm, observable: Observable, first_agent: int, out: Singles2D) -> None:
    """Write the flat observations of as many agents as `out` has rows."""
    if form.is_by_arm:
        write_arm_rows(form, observable, first_agent, out)
        return
    _write_flat_parts(form, observable, first_agent, out)
    if form.has_options:
        _write_flat_options(form, observable, first_agent, out)


@kernel
def _write_flat_parts(form: FlatForm, observable: Observable, first: int, out: Singles2D) -> None:
    _write_scaled((form, observable, first, out))


@kernel
def _write_flat_options(form: FlatForm, observable: Observable, first: int, out: Singles2D) -> None:
    _write_scaled_options((form, observable, first, out))


@kernel
def write_exact(form: FlatForm, observable: Observable, out: Floats2D) -> None:
    """The values of all agents' dict observations, at their flat positions."""
    _write_unscaled((form, observable, 0, out))
    if form.has_options:
        _write_exact_options(form, observable, out)


@kernel
def _write_exact_options(form: FlatForm, observable: Observable, out: Floats2D) -> None:
    _write_unscaled_options((form, observable, 0, out))
