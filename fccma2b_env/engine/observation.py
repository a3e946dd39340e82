"""The observation, specified once. Its forms, their spaces and a rule's `act` derive from it."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.lookups import Lookups, log, shared_lookups
from fccma2b_env.engine.outlook import Outlook
from fccma2b_env.jit.compiling import in_turn, inlined, inlined_closure, kernel
from fccma2b_env.jit.fields import Ints, array_type
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem

OBSERVATION_MODES = ("flat", "dict")
Singles2D = Annotated[NDArray[np.float32], array_type(np.float32, 2)]
_ABSENT = -1


class FlatForm(Struct):
    """Where each part stands in the flat observation, and what scales it to [0, 1]."""

    starts: Ints  # in the order of PARTS
    sender_stride: int
    n_arms: int
    n_agents: int
    horizon: int
    count_scale: float
    lookups: Lookups


@inlined
def _as_it_is(form: FlatForm, value: float) -> float:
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


class Part(NamedTuple):
    """One key of the dict observation.

    Attributes:
        read: Its array in an outlook, with a row for each agent or one row for all. It runs both
            in Python and compiled.
        axes: Of one agent's value: none for a scalar, which has shape (1,).
        flat_order: Parts by sender come in turns there: all of the first sender's, and so on.
        option: The field of `ObservationSpec` that turns it on; None if it is always there.
    """

    name: str
    read: Callable[[Outlook], NDArray[Any]]
    axes: tuple[str, ...]
    dtype: Any
    flat_order: int
    span: Callable[[Problem], tuple[float, float]] = lambda problem: (0, 1)
    scale: Callable[[FlatForm, Any], float] = _as_it_is
    option: str | None = None


def _team_count(problem: Problem) -> tuple[int, int]:
    return 0, problem.n_agents * problem.horizon


def _own_count(problem: Problem) -> tuple[int, int]:
    return 0, problem.horizon


def _reward_span(problem: Problem) -> tuple[float, float]:
    is_unbounded = any(each._gaussian_sd for each in problem._alternatives)
    return (-math.inf, math.inf) if is_unbounded else (0, 1)


_ARM, _SENDER_ARM = ("arm",), ("sender", "arm")
# fmt: off
PARTS = (
    Part("counts", lambda seen: seen.knowledge.counts, _ARM, np.int64, 1, _team_count, _log_count),
    Part("means", lambda seen: seen.knowledge.means, _ARM, np.float64, 0, _reward_span),
    Part("local", lambda seen: seen.local, _ARM, np.int8, 2),
    Part("active", lambda seen: seen.active, (), np.int8, 3),
    Part("slot", lambda seen: seen.slot, (), np.int64, 4,
         lambda problem: (1, problem.horizon + 1), _time_spent),
    Part("last_arm", lambda seen: seen.last_arm, (), np.int64, 5,
         lambda problem: (-1, problem.n_arms - 1), _arm_fraction),
    Part("last_reward", lambda seen: seen.last_reward, (), np.float64, 6, _reward_span),
    Part("last_observed", lambda seen: seen.last_observed, (), np.int8, 7),
    Part("sender_counts", lambda seen: seen.knowledge.sender_counts, _SENDER_ARM, np.int64, 9,
         _own_count, _log_count, option="by_sender"),
    Part("sender_means", lambda seen: seen.knowledge.sender_means, _SENDER_ARM, np.float64, 8,
         _reward_span, option="by_sender"),
    Part("unshared", lambda seen: seen.unshared, _ARM, np.int64, 10,
         _own_count, _log_count, option="unshared"),
)
# fmt: on


def parts_with(**options: bool) -> list[Part]:
    return [part for part in PARTS if part.option is None or options.get(part.option)]


class ObservationSpec:
    """One choice of the observation's options, on one problem. Nothing it returns changes later."""

    def __init__(
        self, problem: Problem, mode: str, *, by_sender: bool = False, unshared: bool = False
    ) -> None:
        self.problem, self.is_flat = problem, mode == "flat"
        self._options = {"by_sender": by_sender, "unshared": unshared}
        self.parts = parts_with(**self._options)
        self._shapes = [self.shape_of(part) for part in self.parts]
        starts, self.flat_size = self._flat_starts()
        self.flat_form = FlatForm(
            starts=np.array([starts.get(part.name, _ABSENT) for part in PARTS], dtype=np.int64),
            sender_stride=problem.n_arms * sum("sender" in part.axes for part in PARTS),
            n_arms=problem.n_arms,
            n_agents=problem.n_agents,
            horizon=problem.horizon,
            count_scale=1 / math.log(1 + _team_count(problem)[1]),
            lookups=shared_lookups(),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parts": None}  # lambdas do not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, parts=parts_with(**state["_options"]))

    def shape_of(self, part: Part) -> tuple[int, ...]:
        lengths = {"arm": self.problem.n_arms, "sender": self.problem.n_agents}
        return tuple(lengths[axis] for axis in part.axes) or (1,)

    def _flat_starts(self) -> tuple[dict[str, int], int]:
        starts: dict[str, int] = {}
        size, next_by_sender = 0, None
        for part in sorted(self.parts, key=lambda part: part.flat_order):
            starts[part.name] = size
            if "sender" in part.axes:
                starts[part.name] = next_by_sender or size
                next_by_sender = starts[part.name] + self.problem.n_arms
            size += math.prod(self.shape_of(part))
        return starts, size

    def flat_bounds(self) -> NDArray[np.float32]:
        """The lowest and the highest value at each position of the flat form."""
        bounds, form = np.zeros((2, self.flat_size), dtype=np.float32), self.flat_form
        for part, shape in zip(self.parts, self._shapes, strict=True):
            span = part.span(self.problem) if part.scale is _as_it_is else (0, 1)
            blocks = np.arange(math.prod(shape[:-1]))[:, None] * form.sender_stride
            bounds.T[form.starts[PARTS.index(part)] + blocks + np.arange(shape[-1])] = span
        return bounds

    def live_parts(self, outlook: Outlook, agent: int) -> list[tuple[str, NDArray[Any], Any]]:
        """For `copied`: each part's name, a view that follows the episode, and its type."""
        parts = []
        for part in self.parts:
            rows = part.read(outlook)
            row = agent if len(rows) > 1 else 0
            parts.append((part.name, rows[row] if part.axes else rows[row : row + 1], part.dtype))
        return parts

    def of_agent(self, outlook: Outlook, agent: int) -> Any:
        if self.is_flat:
            return self.flat_rows(outlook, agent, 1)[0]
        return copied(self.live_parts(outlook, agent))

    def of_each_agent(self, outlook: Outlook) -> Any:
        if self.is_flat:
            return self.flat_rows(outlook, 0, self.problem.n_agents)
        parts = self.stacked([outlook])
        return [dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True)]

    def stacked(self, outlooks: list[Outlook]) -> Any:
        """The observations of all agents of some episodes, along one leading axis."""
        n_agents = self.problem.n_agents
        if self.is_flat:
            return np.concatenate([self.flat_rows(outlook, 0, n_agents) for outlook in outlooks])
        observations = {}
        for part, shape in zip(self.parts, self._shapes, strict=True):
            rows = np.empty((len(outlooks), n_agents, *shape), part.dtype)
            for own, outlook in zip(rows, outlooks, strict=True):
                own[...] = part.read(outlook) if part.axes else part.read(outlook)[:, None]
            observations[part.name] = rows.reshape(-1, *shape)
        return observations

    def flat_rows(self, outlook: Outlook, first_agent: int, count: int) -> NDArray[np.float32]:
        out = np.empty((count, self.flat_size), dtype=np.float32)
        write_flat(self.flat_form, outlook, first_agent, out)
        return out


def copied(live_parts: list[tuple[str, NDArray[Any], Any]]) -> dict[str, NDArray[Any]]:
    return {name: view.astype(dtype) for name, view, dtype in live_parts}


def _flat_writer(position: int, part: Part) -> Any:
    read, scale = inlined_closure(part.read, f"read_{part.name}"), part.scale
    by_arm, by_sender = "arm" in part.axes, "sender" in part.axes

    def write(form: FlatForm, outlook: Outlook, first_agent: int, out: Singles2D) -> None:
        if form.starts[position] == _ABSENT:
            return
        rows = read(outlook)
        width, n_blocks = form.n_arms if by_arm else 1, form.n_agents if by_sender else 1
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

    return inlined_closure(write, f"write_{part.name}")


_write_each_part = in_turn([_flat_writer(*item) for item in enumerate(PARTS)])


@kernel
def write_flat(form: FlatForm, outlook: Outlook, first_agent: int, out: Singles2D) -> None:
    """Write the flat observations of as many agents as `out` has rows."""
    _write_each_part((form, outlook, first_agent, out))
