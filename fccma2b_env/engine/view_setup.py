"""Building a view, with a setup for each agent that it serves."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.answers import Answers
from fccma2b_env.engine.model.knowledge import Observable
from fccma2b_env.engine.records import new_records
from fccma2b_env.engine.view import View, new_side_info
from fccma2b_env.jit.compiling import kernel
from fccma2b_env.jit.fields import Indices, Ints
from fccma2b_env.jit.states import FlatState, n_words, write_state
from fccma2b_env.problem.checks import frozen

_MEMO_ROWS = 2


class AgentSetup(NamedTuple):
    """What a view holds for one agent."""

    policy_name: str
    key: int
    state: FlatState | None
    speaks: bool
    facts: Mapping[str, NDArray[Any]]
    neighbours: Sequence[int]  # if it speaks


NO_RULE = AgentSetup("", 0, None, False, {}, ())


class AgentShape(NamedTuple):
    """What `new_view` takes from a setup. The rest is left to `start_view`."""

    policy_name: str
    state_words: int
    speaks: bool


def shape_of(setups: Sequence[AgentSetup]) -> list[AgentShape]:
    return [
        AgentShape(
            setup.policy_name, 0 if setup.state is None else n_words(setup.state), setup.speaks
        )
        for setup in setups
    ]


def new_view(
    observable: Observable,
    setups: Sequence[AgentSetup],
    *,
    deciders: Indices,
    chosen: Ints,
    answers: Answers,
    n_agents: int,
    horizon: int,
    external_pulls: bool,
    reward_sd: float | None,
    first_index: int = 0,
) -> View:
    """A view that serves each row of `observable`."""
    shapes = shape_of(setups)
    n_served, n_arms = observable.local.shape
    n_bit_words = -(-n_arms // 64)
    return View(
        _scores=np.zeros(n_arms),
        all_arms=frozen(np.arange(n_arms)),
        _deciders=deciders,
        _chosen=chosen,
        _first_index=first_index,
        _n_agents=n_agents,
        _horizon=horizon,
        _external_pulls=external_pulls,
        _sd=reward_sd or 0.0,
        _agents_are_alike=observable.knowledge.is_common and external_pulls,
        _knowledge=observable.knowledge,
        _observable=observable,
        _local_bits=np.zeros((n_served, n_bit_words), dtype=np.uint64),
        _allowed_bits=np.zeros((n_served, n_bit_words), dtype=np.uint64),
        _states=np.zeros((n_served, max(shape.state_words for shape in shapes)), dtype=np.int64),
        _keys=np.zeros(n_served, dtype=np.uint64),
        _candidate_bits=np.zeros(n_bit_words, dtype=np.uint64),
        _leader_bits=np.zeros(n_bit_words, dtype=np.uint64),
        _tied_bits=np.zeros(n_bit_words, dtype=np.uint64),
        _divergences=np.zeros(n_arms),
        _margins=np.full(64 * n_bit_words, -1.0),
        _shortlist=np.zeros(n_arms, dtype=np.int64),
        _solved=np.full(4, np.nan),
        _memos=np.zeros((len(observable.knowledge.counts), _MEMO_ROWS, n_arms)),
        _side_info=new_side_info([{}] * n_served, [()] * n_served),
        _records=new_records(n_served),
        _answers=answers,
        _speaks=np.array([shape.speaks for shape in shapes]),
        _up=np.zeros(n_agents, dtype=np.int64),
        _hook_draws=np.zeros(n_served, dtype=np.int64),
        _policy_names=[shape.policy_name for shape in shapes],
    )


def start_view(view: View, setups: Sequence[AgentSetup]) -> None:
    """Put one episode's agents into a new view. Their states are copied."""
    view._keys[:] = [setup.key for setup in setups]
    for index, setup in enumerate(setups):
        if setup.state is not None:
            write_state(setup.state, view._states[index])
    if any(setup.facts or setup.speaks for setup in setups):
        view._side_info = new_side_info([s.facts for s in setups], [s.neighbours for s in setups])
    _set_bits(view)


@kernel
def _set_bits(view: View) -> None:
    """Arm i is bit i % 64 of word i // 64."""
    for agent in range(len(view._keys)):
        view._agent = agent
        for arm in view.local_arms:
            view._local_bits[agent, arm // 64] |= np.uint64(1) << np.uint64(arm % 64)
        for arm in view.allowed_arms:
            view._allowed_bits[agent, arm // 64] |= np.uint64(1) << np.uint64(arm % 64)
