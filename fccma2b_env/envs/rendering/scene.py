"""What every render mode shows, copied out of the engine."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.comms.channel import in_flight
from fccma2b_env.engine.comms.protocols import observations_buffered
from fccma2b_env.engine.comms.traffic import messages_by_pair
from fccma2b_env.engine.episode import Stats, stats_of
from fccma2b_env.engine.model.clock import is_absent
from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.engine.spec import OWN
from fccma2b_env.problem.assumptions import OF_THE_PAPER
from fccma2b_env.problem.checks import shown
from fccma2b_env.problem.description import counted, extra_delay_text
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.payoff_setting import label_of
from fccma2b_env.problem.problem import Problem

MOST_AGENTS = 30  # beyond this, a row of the picture is too small to read


@dataclass(frozen=True, eq=False)
class Scene:
    """One moment of an episode. `counts` and `means` are what each agent knows, M×K."""

    instance: Instance  # with the means of this slot
    slot: int
    deciding: NDArray[np.bool_]
    absent: NDArray[np.bool_]
    drawn: tuple[str, ...]  # the settings that `vary` draws
    last_arm: NDArray[np.int64]
    counts: NDArray[np.int64]
    means: NDArray[np.float64]
    sent: NDArray[np.int64]  # messages so far [sender, receiver], among the first MOST_AGENTS
    messages_in_flight: int
    observations_waiting: tuple[int, int] | None  # in flight and unsent, if protocols send them all
    stats: Stats

    @property
    def headline(self) -> str:
        horizon = self.instance.problem.horizon
        when = f"Ended after slot {horizon:,}"
        if self.slot <= horizon:
            deciding = f"{self.deciding.sum():,} of {len(self.deciding):,} deciding"
            when = f"Slot {self.slot:,} of {horizon:,}, {deciding}"
        return f"{when}. Regret {self.stats.regret:,.2f}"

    @property
    def traffic(self) -> str:
        sent = f"Messages sent: {self.stats.messages:,}"
        if self.observations_waiting is None:
            return f"{sent}, in flight: {self.messages_in_flight:,}"
        flying, unsent = self.observations_waiting
        return f"{sent}. Observations in flight: {flying:,}, not yet sent: {unsent:,}"

    @property
    def variants(self) -> str:
        """How this episode departs from the paper's model; empty if it does not."""
        problem = self.instance.problem
        phrases = [f"drawn {name} {shown(problem.given.get(name))}" for name in self.drawn]
        phrases += map(self._phrase, problem.settings_against(OF_THE_PAPER))
        return "Variants: " + "; ".join(dict.fromkeys(phrases)) if phrases else ""

    def _phrase(self, setting: str) -> str:
        problem = self.instance.problem
        changes = self.instance.problem.change_slots
        match setting:
            case "external_pulls":
                return "no external pulls"
            case "reward_distribution":
                return f"gaussian rewards (sd {problem.reward_sd:g})"
            case "changes":
                n_past = self.instance._segment_at(self.slot)
                coming = f", next in slot {changes[n_past]:,}" if n_past < len(changes) else ""
                return f"{n_past:,} of {counted(len(changes), 'change')} past{coming}"
            case "extra_delay":
                return extra_delay_text(problem)
            case "means" | "means_spread":
                return f"own means (personal {problem.personal:g})"
            case "servers":
                return counted(len(problem.servers), "server")
            case "payoff":
                return f"payoff {label_of(problem.payoff)}"
            case "present":
                return f"{(~self.absent).sum():,} of {len(self.absent):,} present"
        return f"{setting} {shown(getattr(problem, setting))}"


def scene_of(simulator: Simulator, drawn: tuple[str, ...]) -> Scene:
    instance = simulator.instance
    episode = simulator.episode
    clock = episode.clock
    slot = min(episode.clock.slot, instance.problem.horizon)
    absent = np.zeros_like(clock.active)
    for agent in instance.problem.present:
        absent[agent] = is_absent(clock.presence, agent, slot)
    knowledge = episode.observable.knowledge
    shape = instance.local.shape
    messages, observations = in_flight(episode.channel)
    waiting = observations, observations_buffered(episode.protocols)
    return Scene(
        instance=_with_means(instance, episode.arms.means),
        absent=absent,
        drawn=drawn,
        slot=episode.clock.slot,
        deciding=episode.clock.active.copy(),
        last_arm=episode.observable.last_arm.copy(),
        # When all agents know the same, the engine keeps one row.
        counts=np.broadcast_to(knowledge.counts.copy(), shape),
        means=np.broadcast_to(knowledge.means.copy(), shape),
        sent=messages_by_pair(episode.channel.traffic, min(shape[0], MOST_AGENTS)),
        messages_in_flight=messages,
        observations_waiting=None if OWN in simulator.spec.protocols else waiting,
        stats=stats_of(episode, instance.problem),
    )


def _with_means(instance: Instance, means: NDArray[np.float64]) -> Instance:
    rows = np.broadcast_to(means, instance.local.shape)[instance.problem.clients]
    if (rows == rows[0]).all():
        return dataclasses.replace(instance, means=rows[0], _own_means=None)
    return dataclasses.replace(instance, means=rows.mean(axis=0), _own_means=means.copy())


def agent_label(problem: Problem, agent: int, width: int) -> str:
    label = short_label(problem.agent_labels, agent, width)
    return f"{label} (server)" if agent in problem.servers else label


def truth_label(instance: Instance) -> str:
    return "true mean" if instance._own_means is None else "average mean"


def short_label(labels: tuple[str, ...], index: int, width: int) -> str:
    """A label on one line. A shortened one starts with its index, so that no two look alike."""
    label = "".join(letter if letter.isprintable() else " " for letter in labels[index])
    if len(label) <= width:
        return label
    room = width - len(f"{index}: …")
    return f"{index}: {label[: room - room // 2]}…{label[len(label) - room // 2 :]}"


def best_arm_line(instance: Instance) -> str:
    label = short_label(instance.problem.arm_labels, instance.best_arm, 70)
    which = "Best arm" if instance._own_means is None else "Best arm on average"
    return f"{which}: {label} (mean {instance.means.max():.3g})"


class Scale:
    """How means are shown: from 0 to 1, unless some pass that, or all are tiny."""

    def __init__(self, instance: Instance) -> None:
        worst = float(instance.agent_means.min())
        best = float(instance.agent_means.max())
        self.bottom = min(0, math.floor(worst))
        self.top = max(1.0, math.ceil(best))
        self._decimals = 2
        if 1e-9 < best < 0.2 and not instance.problem.gaussian_sd:
            power = math.floor(math.log10(best))
            self.top = min(step * 10**power for step in (2, 5, 10, 20) if step * 10**power > best)
            self._decimals = 2 - power

    def share(self, means: Any) -> Any:
        """From 0 at the bottom to 1 at the top."""
        return (means - self.bottom) / (self.top - self.bottom)

    def number(self, mean: float) -> str:
        return f"{mean:.{self._decimals}f}"
