"""Refusing a policy whose agents learn of one another outside the channel.

One short episode is recorded. Then an agent is played again alone, on its own observations and
messages, and must act as it did. A batched one is alone when every row is a copy of its own.

Luck that is not the context's can also make it act otherwise. So it is blamed only if more replays
show a difference that chance cannot explain.
"""

import contextlib
import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.engine.answers import new_answers
from fccma2b_env.engine.comms.routes import Routes
from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.engine.spec import EpisodeSpec, agent_name
from fccma2b_env.evaluation.saved_state import SavedState
from fccma2b_env.evaluation.two_samples import Replays, telling_call
from fccma2b_env.players.player import Player, PlayerMaker
from fccma2b_env.players.runner import EpisodeRunner
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.declarations import (
    Policy,
    declarations_of,
    distinct,
    name_of,
    without_sharing,
)
from fccma2b_env.policy.machine_code import is_built_in
from fccma2b_env.policy.plans import Plan
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import reference_seeds

# The short episode ends at the first of these limits.
_MOST_CALLS = 4_000
_MOST_CELLS = 3_000_000  # arms, over all recorded observations
_MOST_DECISIONS = 1_000_000  # plans play many for one call
_MOST_SUSPECT_CALLS = 200


def refuse_shared_memory(team: Sequence[Policy], problem: Problem) -> None:
    """Compiled agents cannot reach one another, and an oracle may know all."""
    suspects = [
        policy
        for policy in distinct(team)
        if not (is_compiled(policy) or declarations_of(policy).is_oracle)
        and not is_built_in(type(without_sharing(policy)))
    ]
    if suspects and problem.n_agents > 1:
        try_alone(team, suspects, problem)


def try_alone(team: Sequence[Policy], suspects: Sequence[Policy], problem: Problem) -> None:
    """Raise if the first or the last agent of a suspect acts otherwise alone."""
    trial = _Trial(team, problem)
    try:
        with contextlib.suppress(Exception, SystemExit):  # its real runs report what it raises
            trial.record()
        for policy in suspects:
            agents = [agent for agent in trial.deciders if team[agent] is policy]
            for agent in dict.fromkeys(agents[:1] + agents[-1:]):
                if slot := trial.slot_that_needs_teammates(agent):
                    raise ValueError(_refusal(policy, agent, slot))
    finally:
        trial.state.restore()


def _refusal(policy: Policy, agent: int, slot: int) -> str:
    cause = "its agents share memory, such as a class attribute or a global. Keep it on self"
    if declarations_of(policy).batched:
        cause = "it reads its teammates' rows. Treat each row on its own, and draw from the context"
    return (
        f"{name_of(policy)} talks outside the channel, without delay or cost: played alone on the "
        f"same observations and messages, {agent_name(agent)} acts otherwise in slot {slot}. So "
        f"{cause}. If it is meant to know more than the model allows, give it is_oracle = True, "
        "and it is scored but never ranked."
    )


class _Call(NamedTuple):
    """One call of an agent's method. A batched agent is called for all who decide."""

    agents: tuple[int, ...]
    slot: int
    method: str
    arguments: tuple[Any, ...]


class _Trial:
    """A short episode's calls, which can be made again without the episode."""

    def __init__(self, team: Sequence[Policy], problem: Problem) -> None:
        self._team = team
        self._instance = problem.instance(reference_seeds(1)[0])
        self.state = SavedState([*distinct(team), self._instance.problem.payoff])
        self._calls: list[_Call] = []
        self._outcomes: list[dict[int, str]] = []  # of each call, by agent

    @property
    def deciders(self) -> list[int]:
        return sorted({agent for call in self._calls for agent in call.agents})

    def _new_players(self, agents: Sequence[int], attempt: int) -> dict[int, Player]:
        self.state.restore()
        makers: dict[int, PlayerMaker] = {}
        players = {}
        for agent in agents:
            policy = self._team[agent]
            if id(policy) not in makers:
                self._seed(attempt, -1)
                makers[id(policy)] = PlayerMaker(policy, self._instance, self._instance.seed)
            self._seed(attempt, -2 - agent)
            players[agent] = makers[id(policy)].player(agent)
        return players

    def _seed(self, attempt: int, call: int) -> None:
        """A call gets the same draws from a global generator, whichever calls went before."""
        self.state.seed_generators(hash((attempt, call)) % 2**32)

    def record(self) -> None:
        problem = self._instance.problem
        players = [*self._new_players(range(problem.n_agents), 0).values()]
        for player in players:
            self._listen_to(player, players)
        comm_specs = tuple(player.comm_spec for player in players)
        simulator = Simulator()
        by_sender = any(player.by_sender for player in players)
        self._episode = simulator.start(self._instance, EpisodeSpec(problem, comm_specs, by_sender))
        runner = EpisodeRunner(simulator, players)
        cells_per_row = problem.n_arms * (1 + problem.n_features + by_sender * problem.n_agents)
        last_slot = min(problem.horizon, 1 + _MOST_DECISIONS // problem.n_agents)
        self._n_rows = slot = 0
        most_rows = _MOST_CELLS / cells_per_row
        while slot < last_slot and len(self._calls) < _MOST_CALLS and self._n_rows < most_rows:
            slot = min(last_slot, slot + 1 + slot // 16)
            runner.advance(slot)

    def _listen_to(self, player: Player, players: list[Player]) -> None:
        if player.batched and not isinstance(player.batched.agent, _Listener):
            agents = [other.index for other in players if other.batched is player.batched]
            player.batched.agent = _Listener(self, player, player.batched.agent, agents)
        elif not (player.batched or player.compiled):
            player.agent = _Listener(self, player, player.agent, [player.index])

    def make_and_keep(self, listener: "_Listener", method: str, arguments: tuple[Any, ...]) -> Any:
        clock = self._episode.clock
        player = listener.player
        agents = [agent for agent in listener.agents if clock.active[agent] or not player.batched]
        call = _Call(tuple(agents), clock.slot, method, tuple(map(_copied, arguments)))
        self._seed(0, len(self._calls))
        returned = getattr(listener.agent, method)(*arguments)
        self._outcomes.append({agent: _outcome(player, call, returned, agent) for agent in agents})
        self._calls.append(call)
        self._n_rows += len(self._team) if player.batched else 1
        return returned

    def slot_that_needs_teammates(self, agent: int) -> int | None:
        recorded = {
            number: outcomes[agent]
            for number, outcomes in enumerate(self._outcomes)
            if agent in outcomes
        }
        alone = self._again(agent, max(recorded), is_alone=True, attempt=0)
        differing = (number for number in recorded if alone.get(number) != recorded[number])
        suspect = [*itertools.islice(differing, _MOST_SUSPECT_CALLS)]
        if not suspect:
            return None
        replays = (
            Replays(
                beside=self._again(agent, suspect[-1], is_alone=False, attempt=attempt),
                alone=self._again(agent, suspect[-1], is_alone=True, attempt=attempt + 1),
            )
            for attempt in itertools.count(1, step=2)
        )
        number = telling_call(Replays(recorded, alone), replays)
        return None if number is None else self._calls[number].slot

    def _again(self, agent: int, last: int, is_alone: bool, attempt: int) -> dict[int, str]:
        """The agent's outcomes by call, up to the last or until a call raises."""
        outcomes = {}
        with contextlib.suppress(Exception, SystemExit):
            players = self._new_players([agent] if is_alone else range(len(self._team)), attempt)
            now = _cut_off(players.values(), self._instance.problem, self._episode.channel.routes)
            for number, call in enumerate(self._calls[: last + 1]):
                caller = agent if agent in call.agents else call.agents[0]
                if is_alone and players[agent].batched and self._team[caller] is self._team[agent]:
                    caller = agent  # it is also called while this agent sleeps
                if caller not in players:
                    continue
                now[0] = call.slot
                self._seed(attempt, number)
                returned = _make(call, players[caller], is_alone)
                if agent in call.agents:
                    outcomes[number] = _outcome(players[agent], call, returned, agent)
        return outcomes


class _Listener:
    """Stands in for an agent, and has the trial keep its calls."""

    def __init__(self, trial: _Trial, player: Player, agent: Any, agents: list[int]) -> None:
        self._trial = trial
        self.player = player
        self.agent = agent
        self.agents = agents

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self._trial.make_and_keep(self, method, arguments)


def _cut_off(players: Iterable[Player], problem: Problem, routes: Routes) -> np.ndarray:
    """Let players run without an episode, and drop what they send. Returns their clock."""
    now = np.zeros(1, dtype=np.int64)
    answers = new_answers(problem.n_agents, problem.n_arms)
    for player in players:
        player.backend.now = now
        player.backend.answers = answers
        player.backend.routes = routes
        vars(player.backend).update(share=lambda *_: None, send=lambda *_: None)
    return now


def _make(call: _Call, player: Player, is_alone: bool) -> Any:
    arguments = [*map(_copied, call.arguments)]
    if player.batched:
        player.batched.context._open(call.slot)
        observations = arguments[0]
        for part in observations.values() if isinstance(observations, dict) else [observations]:
            if is_alone:
                part[...] = part[player.index]
    return getattr(player.agent, call.method)(*arguments)


def _copied(argument: Any) -> Any:
    if isinstance(argument, dict):  # quicker than a deep copy
        return {name: part.copy() for name, part in argument.items()}
    return copy.deepcopy(argument)


def _outcome(player: Player, call: _Call, returned: object, agent: int) -> str:
    """What an agent did in a call, as text that can be compared: its action, and its answer."""
    if player.batched:
        return repr(np.asarray(returned)[agent].tolist())
    answer = player.backend.answers and int(player.backend.answers.arms[agent])
    if call.method != "act":
        return repr([answer])
    if isinstance(returned, Plan):
        return repr([answer, np.asarray(returned.arms).tolist(), returned.repeats])
    return repr([answer, np.asarray(returned).tolist()])
