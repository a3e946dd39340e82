"""All that a compiled rule can see of an episode."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.calls import whole_arm
from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.knowledge import Knowledge, LastPulls, listed_by_row
from fccma2b_env.engine.streams import in_slot
from fccma2b_env.engine.structs import (
    Flags2D,
    Floats,
    Floats2D,
    Floats3D,
    Index,
    Indices,
    Ints,
    Key,
    Keys,
    Keys2D,
    Struct,
    array_type,
    as_index,
)
from fccma2b_env.engine.tables import log

_Ints = Annotated[NDArray[np.int64], array_type(np.int64, readonly=True)]
_Ints2D = Annotated[NDArray[np.int64], array_type(np.int64, 2, readonly=True)]
_Floats = Annotated[NDArray[np.float64], array_type(np.float64, readonly=True)]
_Floats2D = Annotated[NDArray[np.float64], array_type(np.float64, 2, readonly=True)]
_Flags = Annotated[NDArray[np.bool_], array_type(np.bool_, readonly=True)]

_MEMO_ROWS = 2


class View(Struct):
    """One agent's observation, as a compiled rule gets it.

    A rule may write in `scores`, K numbers of work space that hold anything when a decision
    starts, and in `memory`. All else is read-only. Names with an underscore are not for rules.
    """

    scores: Floats
    all_arms: _Ints

    # A view serves several agents, each in a seat, so that turning to one costs next to nothing.
    _seat: Index
    _row: Index
    _first_index: int
    _n_agents: int
    _horizon: int
    _slot: int
    _log_slot: float
    _knowledge: Knowledge
    _last_pulls: LastPulls
    _local: Flags2D
    _local_bits: Keys2D
    _local_arms: Ints
    _local_starts: Ints
    _memories: Floats3D
    _memory_rows: Ints
    _keys: Keys
    _key: Key
    _n_draws: int
    _first_draw: int
    # A rule is called once for a stretch of a slot's turns, and leaves each seat's arm here.
    _seats: Indices
    _turn: int
    _end_turn: int
    _chosen: Ints

    # Work that the primitives save themselves. No result depends on what is remembered here.
    _radius: float
    _radius_alpha: float  # NaN once the slot has changed
    _candidate_bits: Keys
    _candidates_radius: float  # NaN once the statistics have changed
    _leader_bits: Keys
    _leaders_radius: float  # likewise
    _n_leaders: int
    _tied_bits: Keys
    _divergences: Floats
    _memos: Floats3D  # [row]: means, and the entropies that go with them

    @property
    def counts(self) -> _Ints:
        """The observations available, by arm."""
        return self._knowledge.counts[self._row]

    @property
    def means(self) -> _Floats:
        """Their means; 0 where there are none."""
        return self._knowledge.means[self._row]

    @property
    def inverse_roots(self) -> _Floats:
        """1/√count; infinite where there are none."""
        return self._knowledge.inverse_roots[self._row]

    @property
    def sender_counts(self) -> _Ints2D:
        """M×K counts by sender, if the policy sets `by_sender`."""
        return self._knowledge.sender_counts[self._row]

    @property
    def sender_means(self) -> _Floats2D:
        return self._knowledge.sender_means[self._row]

    @property
    def local(self) -> _Flags:
        return self._local[self._seat]

    @property
    def local_arms(self) -> _Ints:
        return self._local_arms[self._local_starts[self._seat] : self._local_starts[self._seat + 1]]

    @property
    def index(self) -> int:
        return self._first_index + self._seat

    @property
    def n_arms(self) -> int:
        return len(self.all_arms)

    @property
    def n_agents(self) -> int:
        return self._n_agents

    @property
    def horizon(self) -> int:
        return self._horizon

    @property
    def slot(self) -> int:
        """The slot being decided, from 1."""
        return self._slot

    @property
    def log_slot(self) -> float:
        return self._log_slot

    @property
    def last_arm(self) -> int:
        """−1 before the first pull."""
        return self._last_pulls.arms[self._seat]

    @property
    def last_reward(self) -> float:
        """0 if the last arm was external."""
        return self._last_pulls.rewards[self._seat]

    @property
    def last_observed(self) -> bool:
        return self._last_pulls.observed[self._seat]

    @property
    def memory(self) -> Floats2D:
        """`memory_rows`×K numbers of the agent's own, kept for the episode; 0 at first."""
        if self._memory_rows[self._seat] == 0:
            raise ValueError("To use view.memory, give the policy's class memory_rows = 1 or more.")
        return self._memories[self._seat][: self._memory_rows[self._seat]]

    @property
    def _memo(self) -> Floats2D:
        return self._memos[self._row]


def _as_bits(flags: NDArray[np.bool_]) -> NDArray[Any]:
    """Each row packed into words: arm i is bit i % 64 of word i // 64."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), dtype=np.bool_)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def new_view(
    knowledge: Knowledge,
    last_pulls: LastPulls,
    local: Flags2D,
    keys: Sequence[int],
    memories: Sequence[Floats2D],
    *,
    seats: Indices,
    chosen: Ints,
    n_agents: int,
    horizon: int,
    first_index: int = 0,
) -> View:
    """A view with one seat for each row of `local`. The memories are copied."""
    n_arms, local_bits = local.shape[1], _as_bits(local)
    local_arms, local_starts = listed_by_row(local)
    stacked = np.zeros((len(local), max(map(len, memories)), n_arms))
    for seat, memory in enumerate(memories):
        stacked[seat, : len(memory)] = memory
    return View(
        scores=np.zeros(n_arms),
        all_arms=np.arange(n_arms),
        _seats=seats,
        _chosen=chosen,
        _first_index=first_index,
        _n_agents=n_agents,
        _horizon=horizon,
        _knowledge=knowledge,
        _last_pulls=last_pulls,
        _local=local,
        _local_bits=local_bits,
        _local_arms=local_arms,
        _local_starts=local_starts,
        _memories=stacked,
        _memory_rows=np.array([len(memory) for memory in memories], dtype=np.int64),
        _keys=np.array(keys, dtype=np.uint64),
        _candidate_bits=np.zeros_like(local_bits[0]),
        _leader_bits=np.zeros_like(local_bits[0]),
        _tied_bits=np.zeros_like(local_bits[0]),
        _divergences=np.zeros(n_arms),
        _memos=np.zeros((len(knowledge.counts), _MEMO_ROWS, n_arms)),
    )


@inlined
def show_slot(view: View, slot: int) -> None:
    view._slot, view._log_slot = slot, log(view._knowledge.tables, slot)
    view._radius_alpha = view._candidates_radius = view._leaders_radius = math.nan


def choose(parameters: Any, view: View) -> int:
    """Stands for a policy's rule: each gets a copy of `decide` in which this name means it."""
    raise NotImplementedError


def decide(parameters: Any, view: View) -> int:
    """Choose the arms of a stretch of turns. Returns 1 on meeting an invalid one, else 0.

    The rule is compiled into this loop, which saves a call for each decision.
    """
    for turn in range(view._turn, view._end_turn):
        seat = view._seats[as_index(turn)]
        view._seat, view._n_draws = seat, view._first_draw
        view._key = in_slot(view._keys[seat], view._slot)
        if not view._knowledge.is_common:
            view._row = seat
            view._candidates_radius = view._leaders_radius = math.nan
        view._chosen[seat] = arm = whole_arm(choose(parameters, view))
        if not 0 <= arm < view.n_arms:
            return 1
    return 0
