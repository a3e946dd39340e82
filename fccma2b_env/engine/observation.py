"""The forms of an observation: flat, as a dict, or with a row for each arm."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.lookups import shared_lookups
from fccma2b_env.engine.model.knowledge import Observable
from fccma2b_env.engine.observation_parts import (
    ABSENT,
    FEATURES,
    PARTS,
    REWARD_FEATURES,
    FlatForm,
    Part,
    as_it_is,
    parts_with,
    reward_span,
    team_count,
    write_flat,
)
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem

OBSERVATION_MODES = ("flat", "dict", "arms")


class ObservationSpec:
    """One choice of the observation's options, on one problem. Nothing it returns changes later.

    Attributes:
        shape: Of one agent's array. For a dict, that of the flat form.
    """

    def __init__(
        self,
        problem: Problem,
        mode: str,
        *,
        by_sender: bool = False,
        unshared: bool = False,
        n_symbols: int = 0,
    ) -> None:
        self.problem = problem
        self.is_dict = checks.choice("observation_mode", mode, OBSERVATION_MODES) == "dict"
        if mode == "arms" and by_sender:
            raise ValueError(
                'by_sender has no meaning with observation_mode="arms", whose features do not '
                "depend on the number of agents."
            )
        self.by_sender = by_sender
        self.n_symbols = n_symbols
        self._options = {"by_sender": by_sender, "unshared": unshared, "n_symbols": n_symbols}
        self._options |= {"features": problem.n_features > 0, "signal": problem.has_signal}
        self.parts = parts_with(**self._options)
        self._starts, flat_size = self._flat_starts()
        self._n_ours = (len(FEATURES) if unshared else len(FEATURES) - 1) + n_symbols
        n_columns = self._n_ours + problem.n_features + problem.has_signal
        self.shape = (problem.n_arms, n_columns) if mode == "arms" else (flat_size,)
        self.size = math.prod(self.shape)
        self.flat_form = FlatForm(
            is_by_arm=mode == "arms",
            has_options=any(part.option for part in self.parts),
            starts=np.array([self._starts.get(part.name, ABSENT) for part in PARTS], np.int64),
            sender_stride=problem.n_arms * sum("sender" in part.axes for part in PARTS),
            n_arms=problem.n_arms,
            n_agents=problem.n_agents,
            n_symbols=n_symbols,
            n_features=problem.n_features,
            horizon=problem.horizon,
            count_scale=1 / math.log(1 + team_count(problem)[1]),
            lookups=shared_lookups(),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parts": None}  # lambdas do not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, parts=parts_with(**state["_options"]))

    def shape_of(self, part: Part) -> tuple[int, ...]:
        problem = self.problem
        lengths = {
            "arm": problem.n_arms,
            "sender": problem.n_agents,
            "peer": problem.n_agents,
            "feature": problem.n_features,
        }
        return tuple(lengths[axis] for axis in part.axes) or (1,)

    def span_of(self, part: Part) -> tuple[float, float]:
        return (0, self.n_symbols) if part.name == "inbox_symbol" else part.span(self.problem)

    def _flat_starts(self) -> tuple[dict[str, int], int]:
        starts: dict[str, int] = {}
        size = 0
        next_by_sender = None
        for part in sorted(self.parts, key=lambda part: part.flat_order):
            starts[part.name] = size
            if "sender" in part.axes:
                starts[part.name] = next_by_sender or size
                next_by_sender = starts[part.name] + self.problem.n_arms
            size += math.prod(self.shape_of(part))
        return starts, size

    def _part_of(self, rows: NDArray[Any], part: Part) -> NDArray[Any]:
        """A view of one part of some flat observations."""
        start = self._starts[part.name]
        n_arms = self.problem.n_arms
        if "sender" not in part.axes:
            shape = self.shape_of(part)
            return rows[:, start : start + math.prod(shape)].reshape(len(rows), *shape)
        first = min(self._starts[each.name] for each in self.parts if "sender" in each.axes)
        blocks = rows[:, first : first + self.problem.n_agents * self.flat_form.sender_stride]
        return blocks.reshape(len(rows), self.problem.n_agents, -1)[..., start - first :][
            ..., :n_arms
        ]

    def bounds(self) -> NDArray[np.float32]:
        """The lowest and the highest value at each position of an agent's array."""
        bounds = np.zeros((2, *self.shape), dtype=np.float32)
        bounds[1] = 1
        if self.flat_form.is_by_arm:
            for name in REWARD_FEATURES:
                bounds[..., FEATURES.index(name)].T[...] = reward_span(self.problem)
            bounds[..., self._n_ours :].T[...] = -math.inf, math.inf
            return bounds
        for part in self.parts:
            if part.scale is as_it_is:
                self._part_of(bounds, part).T[...] = part.span(self.problem)
        return bounds

    def live_parts(self, observable: Observable, agent: int) -> list[tuple[str, NDArray[Any]]]:
        """Each part's name, and a view of it that follows the episode."""
        parts = []
        for part in self.parts:
            rows = part.read(observable).view(part.dtype)
            row = agent if len(rows) > 1 else 0
            parts.append((part.name, rows[row] if part.axes else rows[row : row + 1]))
        return parts

    def of_agent(self, observable: Observable, agent: int) -> Any:
        if self.is_dict:
            return {name: view.copy() for name, view in self.live_parts(observable, agent)}
        return self._arrays(observable, agent, 1)[0]

    def of_each_agent(self, observable: Observable) -> Any:
        parts = self.stacked(observable)
        if not self.is_dict:
            return parts
        return [dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True)]

    def stacked(self, observable: Observable) -> Any:
        """The observations of all agents, along a leading axis."""
        n_agents = self.problem.n_agents
        if not self.is_dict:
            return self._arrays(observable, 0, n_agents)
        observations = {}
        for part in self.parts:
            rows = observations[part.name] = np.empty((n_agents, *self.shape_of(part)), part.dtype)
            rows[...] = part.read(observable) if part.axes else part.read(observable)[:, None]
        return observations

    def from_exact(self, rows: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
        """Stacked dict observations, from what `write_exact` wrote."""
        return {part.name: self._part_of(rows, part).astype(part.dtype) for part in self.parts}

    def _arrays(self, observable: Observable, first_agent: int, count: int) -> NDArray[np.float32]:
        out = np.empty((count, self.size), dtype=np.float32)
        write_flat(self.flat_form, observable, first_agent, out)
        return out.reshape(count, *self.shape)
