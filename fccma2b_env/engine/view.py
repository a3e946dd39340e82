"""All that a compiled rule can see of an episode."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.answers import Answers
from fccma2b_env.engine.comms.outbox import Outbox
from fccma2b_env.engine.comms.routes import may_send
from fccma2b_env.engine.lookups import log
from fccma2b_env.engine.model.knowledge import Knowledge, Observable, arms_of, row_of
from fccma2b_env.engine.records import Records
from fccma2b_env.engine.spec import not_a_speaker, who_and_when
from fccma2b_env.engine.streams import in_slot
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import (
    Flags,
    Floats,
    Floats2D,
    Floats3D,
    Index,
    Indices,
    InPython,
    Ints,
    Ints2D,
    Key,
    Keys,
    Keys2D,
    ReadFlags,
    ReadFlags2D,
    ReadFloats,
    ReadFloats2D,
    ReadInts,
    ReadInts2D,
)
from fccma2b_env.jit.intrinsics import with_length
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

FACTS: dict[str, Callable[[Instance[Problem]], NDArray[Any]]] = {
    "rates": lambda instance: instance.rates,
    "local_sets": lambda instance: instance.local,
    "delays": lambda instance: instance.delays,
    "links": lambda instance: instance.problem.links,
}


class SideInfo(Struct):
    """The facts for a view's agents, each with a flag for the agents that were told it."""

    rates: ReadFloats
    knows_rates: Flags
    local_sets: ReadFlags2D
    knows_local_sets: Flags
    delays: ReadFloats2D
    knows_delays: Flags
    links: ReadFlags2D
    knows_links: Flags
    neighbours: ReadInts  # agent j's are from neighbour_starts[j] to neighbour_starts[j + 1]
    neighbour_starts: Ints


def new_side_info(
    facts: Sequence[Mapping[str, NDArray[Any]]], neighbours: Sequence[Sequence[int]]
) -> SideInfo:
    """Both arguments have an entry for each agent."""
    nobody = np.zeros(len(facts), dtype=np.bool_)
    fields: dict[str, Any] = {f"knows_{name}": nobody for name in FACTS}
    for name, fact in {name: own[name] for own in facts for name in own}.items():
        fields |= {name: fact, f"knows_{name}": np.array([name in own for own in facts])}
    return SideInfo(
        neighbours=np.array([agent for own in neighbours for agent in own], dtype=np.int64),
        neighbour_starts=np.array([0, *map(len, neighbours)], dtype=np.int64).cumsum(),
        **fields,
    )


class View(Struct):
    """One agent's observation, as a compiled rule gets it.

    A rule may write in `scores`. Names with an underscore are not for rules.
    """

    _scores: Floats
    all_arms: ReadInts

    # A view serves several agents, so that turning to one costs next to nothing.
    _agent: Index
    _row: Index
    _first_index: int
    _n_agents: int
    _horizon: int
    _external_pulls: bool
    _sd: float  # 0 unless rewards are Gaussian
    _agents_are_alike: bool  # in what they know and in what they may pull
    _slot: int
    _log_slot: float
    _knowledge: Knowledge
    _observable: Observable
    _local_bits: Keys2D
    _allowed_bits: Keys2D
    _states: Ints2D
    _keys: Keys
    _key: Key
    _n_draws: int
    _first_draw: int
    # A rule is called once for a stretch of a slot's turns, and leaves each agent's arm here.
    _deciders: Indices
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
    _margins: Floats  # by arm, and then −1 to fill a block
    _shortlist: Ints
    _has_entropies: bool  # false once the statistics have changed
    _kl_level: float  # NaN likewise; negative for lower bounds
    _kl_arm: int
    _solved: Floats  # the last KL bound that was found: its mean, count and level, and itself
    _memos: Floats3D  # [row]: means, and the entropies that go with them

    _side_info: SideInfo
    _records: Records
    _answers: Answers
    _speaks: Flags
    _outbox: Outbox  # not set unless some agent speaks
    _up: Ints  # work space
    _hook_draws: Ints  # how many each agent's hooks have made
    _policy_names: InPython[list[str]]

    @property
    def scores(self) -> Floats:
        """K numbers of work space, which hold anything when a call starts."""
        return with_length(self._scores, self.n_arms)

    @property
    def counts(self) -> ReadInts:
        """The observations available, by arm."""
        return with_length(self._knowledge.counts[self._row], self.n_arms)

    @property
    def means(self) -> ReadFloats:
        """Their means; 0 where there are none."""
        return with_length(self._knowledge.means[self._row], self.n_arms)

    @property
    def inverse_roots(self) -> ReadFloats:
        """1/√count; infinite where there are none."""
        return with_length(self._knowledge.inverse_roots[self._row], self.n_arms)

    @property
    def sender_counts(self) -> ReadInts2D:
        """M×K counts by sender, if the policy sets `by_sender`."""
        return self._knowledge.sender_counts[self._row]

    @property
    def sender_means(self) -> ReadFloats2D:
        return self._knowledge.sender_means[self._row]

    @property
    def local(self) -> ReadFlags:
        return with_length(self._observable.local[self._agent], self.n_arms)

    @property
    def local_arms(self) -> ReadInts:
        return arms_of(self._observable, self._agent)

    @property
    def allowed_arms(self) -> ReadInts:
        """The arms worth pulling: all, or without `external_pulls` the local ones, if any."""
        if self._external_pulls or len(self.local_arms) == 0:
            return self.all_arms
        return self.local_arms

    @property
    def external_pulls(self) -> bool:
        """Whether an external pull earns its reward."""
        return self._external_pulls

    @property
    def is_gaussian(self) -> bool:
        return self._sd > 0

    @property
    def reward_scale(self) -> float:
        """The standard deviation of Gaussian rewards, or 1/2, the most that [0, 1] allows."""
        return self._sd if self._sd > 0 else 0.5

    @property
    def index(self) -> int:
        return self._first_index + self._agent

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
        return self._observable.last_arm[self._agent]

    @property
    def last_reward(self) -> float:
        """0 if the last arm was external."""
        return self._observable.last_reward[self._agent]

    @property
    def last_observed(self) -> bool:
        return self._observable.last_observed[self._agent]

    @property
    def features(self) -> ReadFloats2D:
        """K×F, if the problem's payoff shows any."""
        if self._observable.features.shape[2] == 0:
            raise AttributeError("view.features needs a payoff with n_features above 0.")
        return self._observable.features[self._agent]

    @property
    def last_signal(self) -> float:
        """What the problem's payoff signalled after the last pull, such as a collision."""
        if len(self._observable.last_signal) == 0:
            raise AttributeError("view.last_signal needs a payoff with has_signal = True.")
        return self._observable.last_signal[self._agent]

    @property
    def neighbours(self) -> ReadInts:
        """The agents one link away."""
        if not self._speaks[self._agent]:
            raise AttributeError('To read view.neighbours, give the policy sharing = "own".')
        starts = self._side_info.neighbour_starts
        return self._side_info.neighbours[starts[self._agent] : starts[self._agent + 1]]

    @property
    def up(self) -> ReadInts:
        """The neighbours whose link is up in this slot: all, without `uptime`."""
        count = 0
        for other in self.neighbours:
            if may_send(self._outbox.channel.routes, self.index, other, self._slot):
                self._up[count] = other
                count += 1
        return self._up[:count]

    @property
    def rates(self) -> ReadFloats:
        """Each agent's decisions per slot."""
        if not self._side_info.knows_rates[self._agent]:
            raise AttributeError('To read view.rates, list "rates" in the policy\'s knows.')
        return self._side_info.rates

    @property
    def local_sets(self) -> ReadFlags2D:
        """M×K, true where the arm is local to the agent."""
        if not self._side_info.knows_local_sets[self._agent]:
            raise AttributeError(
                'To read view.local_sets, list "local_sets" in the policy\'s knows.'
            )
        return self._side_info.local_sets

    @property
    def delays(self) -> ReadFloats2D:
        """M×M, before jitter; infinite without a route."""
        if not self._side_info.knows_delays[self._agent]:
            raise AttributeError('To read view.delays, list "delays" in the policy\'s knows.')
        return self._side_info.delays

    @property
    def links(self) -> ReadFlags2D:
        """M×M, true where one link leads from the sender to the receiver."""
        if not self._side_info.knows_links[self._agent]:
            raise AttributeError('To read view.links, list "links" in the policy\'s knows.')
        return self._side_info.links

    def _refuse_to_send(self) -> None:
        name = self._policy_names[self._agent]
        raise not_a_speaker(who_and_when(name, self.index, self.slot))

    @property
    def _state(self) -> Ints:
        return self._states[self._agent]

    @property
    def _memo(self) -> Floats2D:
        return self._memos[self._row]


@inlined
def _forget_findings(view: View) -> None:
    view._candidates_radius = view._leaders_radius = view._kl_level = math.nan
    view._has_entropies = False


@inlined
def show_slot(view: View, slot: int) -> None:
    view._slot = slot
    view._log_slot = log(view._knowledge.lookups, slot)
    view._radius_alpha = math.nan
    _forget_findings(view)


@inlined
def show_agent(view: View, agent: int, first_draw: int) -> None:
    view._agent = agent
    view._n_draws = first_draw
    view._key = in_slot(view._keys[agent], view._slot)
    if not view._agents_are_alike:
        view._row = row_of(view._knowledge, agent)
        _forget_findings(view)
