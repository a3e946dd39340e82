"""Batched play: many episodes in step, and policies that decide for many agents in one call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine import stepping
from fccma2b_env.engine.episode import Episode, n_curves, payoff_of
from fccma2b_env.engine.model.knowledge import Observable
from fccma2b_env.engine.observation import ObservationSpec
from fccma2b_env.engine.payoff import blame_payoff
from fccma2b_env.engine.simulator import Simulator, Spares
from fccma2b_env.engine.spec import CommSpec, EpisodeSpec, agent_name, may_dispatch, n_send_choices
from fccma2b_env.players.actions import invalid_masked_action
from fccma2b_env.policy.batched import BatchContext, is_batched
from fccma2b_env.policy.contract import invalid_arm, new_agent
from fccma2b_env.policy.declarations import (
    Agent,
    Policy,
    comm_spec_of,
    observation_options,
    refuse_late_declarations,
)
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

MOST_RUNS_IN_BLOCK = 100


def checked_actions(given: Any, n_rows: int, n_agents: int, action_mode: str) -> NDArray[np.int64]:
    """Check the actions' shape and type. The engine checks the range of those who decide."""
    actions = np.asarray(given)
    shape = (
        (n_rows,) if action_mode == "arm" else (n_rows, 1 + n_send_choices(action_mode, n_agents))
    )
    if action_mode == "arm" and actions.shape == (n_rows, 1):  # a column, as skrl gives
        actions = actions[:, 0]
    has_flag = checks.lists_a_flag(given)
    if actions.shape != shape or actions.dtype.kind not in "iu" or has_flag:
        raise ValueError(
            f"actions must be {'×'.join(map(str, shape))} integers, with one action for each "
            f"agent of each copy; got {'bool' if has_flag else actions.dtype} of shape "
            f"{actions.shape}."
        )
    return actions.astype(np.int64, order="C")


class EpisodeBatch:
    """Episodes that are stepped together. They are of one class and size, and stand at one slot."""

    def __init__(self, episodes: list[Episode], spec: ObservationSpec, action_mode: str) -> None:
        self.episodes = episodes
        self._spec = spec
        self._action_mode = action_mode
        self._shape = len(episodes), spec.problem.n_agents
        self.n_rows = self._shape[0] * self._shape[1]
        self.copies = (
            episodes[0],
            np.array([episode.address for episode in episodes], dtype=np.int64),
        )

    def __reduce__(self) -> Any:
        return EpisodeBatch, (self.episodes, self._spec, self._action_mode)  # with new addresses

    def observations(self) -> Any:
        spec = self._spec
        out = np.empty((*self._shape, spec.size), np.float64 if spec.is_dict else np.float32)
        if spec.is_dict:
            stepping.write_exact_copies(*self.copies, spec.flat_form, out)
            return spec.from_exact(out.reshape(self.n_rows, -1))
        stepping.write_flat_copies(*self.copies, spec.flat_form, out)
        return out.reshape(self.n_rows, *spec.shape)

    def standing(self) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Return who decides next, and each agent's regret so far, by row."""
        active = np.empty(self._shape, np.bool_)
        regret = np.empty(self._shape)
        stepping.read_standing(*self.copies, active, regret)
        return active.ravel(), regret.ravel()

    def checkpoint(self) -> NDArray[np.float64]:
        """Return each episode's regret, its worst agent's, its messages, and a payoff's totals."""
        out = np.empty((n_curves(self.episodes[0]), len(self.episodes)))
        stepping.read_checkpoints(*self.copies, out)
        return out

    def checked(self, actions: Any) -> NDArray[np.int64]:
        return checked_actions(actions, self.n_rows, self._shape[1], self._action_mode)

    def step(self, actions: NDArray[np.int64]) -> tuple[Any, NDArray[np.float64]] | int:
        """The observations and rewards; or, with nothing played, the row of an invalid action."""
        spec = self._spec
        rewards = np.empty(self._shape)
        arrays = np.empty((*self._shape, 0 if spec.is_dict else spec.size), np.float32)
        by_agent = actions.reshape(*self._shape, -1)
        try:
            row = stepping.step_copies(*self.copies, spec.flat_form, by_agent, arrays, rewards)
        except Exception as error:
            blame_payoff(error, map(payoff_of, self.episodes))
            raise
        if row != stepping.ALL_VALID:
            return row
        seen = self.observations() if spec.is_dict else arrays.reshape(self.n_rows, *spec.shape)
        return seen, rewards.ravel()

    def invalid(self, actions: NDArray[np.int64], row: int) -> ValueError:
        copy, agent = divmod(row, self._shape[1])
        first = self.episodes[0]
        who = f"{agent_name(agent)} of copy {copy} (row {row})"
        if self._action_mode != "arm":
            return invalid_masked_action(who, actions[row], self._action_mode, first)
        return invalid_arm(who, actions[row], self._spec.problem.n_arms, first.clock.slot)


class BatchedAgents:
    """A batched policy in a single episode, where it may have only some of the agents.

    It is asked once in a slot, for all rows, when the first of its agents has to decide.
    """

    def __init__(self, policy: Policy, instance: Instance[Problem], seed: int) -> None:
        self.context = BatchContext([instance], [seed])
        self.agent = new_agent(policy, self.context)

    def action(
        self, index: int, observable: Observable, spec: ObservationSpec, action_mode: str
    ) -> Any:
        if self.context._slot != observable.slot[0]:
            self.context._open(int(observable.slot[0]))
            given = self.agent.act(spec.stacked(observable))
            n_agents = self.context.n_agents
            self._actions = checked_actions(given, n_agents, n_agents, action_mode)
        return self._actions[index]


def is_one_batched(policies: Sequence[Policy]) -> bool:
    return all(policy is policies[0] for policy in policies) and is_batched(policies[0])


@functools.lru_cache(maxsize=1)
def _spares_for(problem: Problem, comm_spec: CommSpec) -> Spares:
    """Building a short episode takes longer than playing it, so each block leaves its own."""
    return Spares(room=2 * MOST_RUNS_IN_BLOCK)


class BatchedRuns:
    """The episodes of some seeds, for which one agent of a batched policy decides."""

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        self.problem = problem
        self.instances = [problem.instance(seed) for seed in seeds]
        self.episodes: list[Episode] = []
        self._simulators: list[Simulator] = []
        self.slot = 0

    def close(self) -> None:
        """The episodes are gone."""
        for simulator in self._simulators:
            simulator.leave()

    def new_agent(self, policy: Policy) -> tuple[Agent, BatchContext]:
        context = BatchContext(self.instances, [instance.seed for instance in self.instances])
        return new_agent(policy, context), context

    def _start(self, policy: Policy, agent: Agent) -> EpisodeBatch:
        comm_spec = comm_spec_of(self.problem, policy, type(agent))
        refuse_late_declarations(policy, agent, comm_spec)
        action_mode = comm_spec.action_mode
        spares = _spares_for(self.problem, comm_spec)
        spec = ObservationSpec(
            self.problem, **observation_options(policy, agent, comm_spec)._asdict()
        )
        problems = {id(instance.problem): instance.problem for instance in self.instances}
        episode_specs = {
            key: self._episode_spec(drawn, policy, agent, spec.by_sender)
            for key, drawn in problems.items()
        }
        self._simulators = [Simulator(spares=spares) for _ in self.instances]
        self.episodes = [
            simulator.start(instance, episode_specs[id(instance.problem)])
            for simulator, instance in zip(self._simulators, self.instances, strict=True)
        ]
        return EpisodeBatch(self.episodes, spec, action_mode)

    def play(
        self, policy: Policy, slots: np.ndarray, on_progress: Callable[[float], None]
    ) -> np.ndarray:
        """Return the curves, as [run, curve, checkpoint]."""
        agent, context = self.new_agent(policy)
        horizon = self.problem.horizon
        batch = self._start(policy, agent)
        curves = list[Any]()
        observations = batch.observations()
        for self.slot in range(1, horizon + 1):
            context._open(self.slot)
            actions = batch.checked(agent.act(observations))
            if isinstance(played := batch.step(actions), int):
                raise batch.invalid(actions, played)
            observations = played[0]
            if self.slot == slots[len(curves)]:
                curves.append(batch.checkpoint())
            on_progress(len(self.episodes) * self.slot / horizon)
        return np.transpose(curves, (2, 1, 0))

    def _episode_spec(
        self, drawn: Problem, policy: Policy, agent: Agent, by_sender: bool
    ) -> EpisodeSpec:
        comm_spec = comm_spec_of(drawn, policy, type(agent))._replace(speaks=False, hears=False)
        comm_specs = (comm_spec,) * drawn.n_agents
        return EpisodeSpec(drawn, comm_specs, by_sender, may_dispatch(self.problem))
