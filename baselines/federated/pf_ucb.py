import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from baselines._models import NO_DISTORTION
from baselines._teams import WholeTeam
from fccma2b_env import Problem
from fccma2b_env.policy import Assumption, Context, Message, Plan, unmet_assumption


@dataclass(frozen=True)
class PFUCB(WholeTeam):
    """Personalised federated elimination: clients explore in phases, and a server drops arms.

    There are M clients, and a is the problem's `personal`. Phase p has f = 2^p·ln T, and F is the
    sum of f so far. A client pulls each arm that anyone still has ⌈(1 − a)·f⌉ times, and then each
    of its own ⌈M·a·f⌉ times. It uploads its means, and pulls its best-looking arm until the reply.

    Once all have uploaded, the server drops each client's arms whose mixed mean is more than
    2·s·sqrt(ln T / (M·F)) below that client's best, with s the rewards' sd, or 1/2. It replies with
    the average means and the arms that are left. A client with one arm left settles on it, and goes
    on exploring for the others. As in the authors' code, pulls made while waiting count too.

    Source: Shi, Shen and Yang, "Federated Multi-armed Bandits with Personalization", AISTATS 2021,
    https://arxiv.org/abs/2102.13101

    Attributes:
        width: Scales that margin.
    """

    width: float = 1.0

    sharing = "own"
    _model = "Agents' own means"

    def __post_init__(self) -> None:
        if not self.width > 0:
            raise ValueError(f"width must be above 0; got {self.width}.")

    def unsuited(self, problem: Problem) -> str | None:
        if len(problem.servers) != 1:
            return "It needs one server."
        needs = (
            Assumption.NO_PAYOFF
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.ANY_MESSAGES
            | Assumption.PROMPT_FEEDBACK
            | Assumption.RELIABLE_LINKS
            | NO_DISTORTION
        )
        return unmet_assumption(problem, needs)

    def __call__(self, context: Context) -> Any:
        return (
            _Server(context, self.width) if context.index in context.servers else _Client(context)
        )


def _phase_size(context: Context, phase: int) -> float:
    return 2**phase * math.log(max(2, context.horizon))


class _Client:
    """It explores, uploads and waits, in turn."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.phase = 1
        self.is_exploring = False
        self.average = np.zeros(context.n_arms)
        self.settled: int | None = None
        everything = np.arange(context.n_arms)
        self.pulls = self._pulls(everything, everything)

    def _pulls(self, anyones: Any, own: Any) -> Any:
        size = _phase_size(self.context, self.phase)
        personal = self.context.personal
        for_all = math.ceil((1 - personal) * size)
        for_itself = math.ceil((self.context.n_agents - 1) * personal * size)
        return [
            Plan(arms, n) for arms, n in ((anyones, for_all), (own, for_itself)) if n * len(arms)
        ]

    def act(self, observation: dict[str, Any]) -> Plan:
        self.is_exploring = bool(self.pulls)
        if self.is_exploring:
            return self.pulls.pop(0)
        personal = self.context.personal
        mixed = personal * observation["means"] + (1 - personal) * self.average
        return Plan(mixed.argmax() if self.settled is None else self.settled, self.context.horizon)

    def after_pull(self, observation: dict[str, Any]) -> None:
        if self.is_exploring and not self.pulls:
            self._upload(observation)

    def _upload(self, observation: dict[str, Any]) -> None:
        self.is_exploring = False
        self.context.send(values=observation["means"], to=self.context.servers)

    def on_message(self, message: Message, observation: dict[str, Any]) -> None:
        self.average, anyones, own = message.values.reshape(3, -1)
        self.phase = self.phase + 1
        self.settled = None if message.arm < 0 else message.arm
        self.pulls = self._pulls(np.flatnonzero(anyones), np.flatnonzero(own))
        self.context.cancel_plan()
        if anyones.any() and not self.pulls:
            self._upload(observation)


class _Server:
    """It holds each client's means and active arms."""

    def __init__(self, context: Context, width: float) -> None:
        self.context = context
        self.scale = width * (context.reward_sd or 0.5)
        self.clients = [agent for agent in range(context.n_agents) if agent != context.index]
        self.uploads: dict[int, Any] = {}
        self.is_active = np.ones((len(self.clients), context.n_arms), dtype=bool)
        self.settled = np.full(len(self.clients), -1)
        self.phase = 0
        self.total_size = 0.0

    def act(self, observation: dict[str, Any]) -> int:
        return 0  # a server never decides

    def on_message(self, message: Message, observation: dict[str, Any]) -> None:
        self.uploads[message.sender] = message.values
        if len(self.uploads) < len(self.clients):
            return
        means = np.array([self.uploads.pop(client) for client in self.clients])
        average = means.mean(axis=0)
        personal = self.context.personal
        self._eliminate(personal * means + (1 - personal) * average)
        anyones = self.is_active.any(axis=0)
        for client, own, arm in zip(self.clients, self.is_active, self.settled, strict=True):
            self.context.send(arm=arm, values=np.concatenate([average, anyones, own]), to=client)

    def _eliminate(self, mixed: Any) -> None:
        self.phase += 1
        self.total_size += _phase_size(self.context, self.phase)
        log_horizon = math.log(max(2, self.context.horizon))
        margin = 2 * self.scale * math.sqrt(log_horizon / (len(self.clients) * self.total_size))
        best = np.where(self.is_active, mixed, -np.inf).max(axis=1, keepdims=True)
        self.is_active &= mixed >= best - margin
        has_one_left = self.is_active.sum(axis=1) == 1
        self.settled[has_one_left] = self.is_active.argmax(axis=1)[has_one_left]
        self.is_active[has_one_left] = False
