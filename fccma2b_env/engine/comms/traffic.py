"""What has been sent. A message is one transmission to one agent, whether or not it lands."""

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.spec import OWN, EpisodeSpec
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Ints, Ints2D
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem


class Traffic(Struct):
    """The counts of messages, and of the numbers in them."""

    broadcasts: Ints  # by sender; each is a message to all others
    numbers_broadcast: int  # as one receiver counts them
    singles: Ints  # the other messages, by sender
    singles_by_pair: Ints2D  # empty if nobody can send one
    numbers_in_singles: int


def _n_addressers(spec: EpisodeSpec) -> int:
    has_singles = spec.protocols & {OWN, "on-demand"} or spec.problem.uptime is not None
    return spec.problem.n_agents if has_singles else 0


def new_traffic(spec: EpisodeSpec) -> Traffic:
    return Traffic(
        broadcasts=np.zeros(spec.problem.n_agents, dtype=np.int64),
        singles=np.zeros(spec.problem.n_agents, dtype=np.int64),
        singles_by_pair=np.zeros((_n_addressers(spec),) * 2, dtype=np.int64),
    )


@inlined
def count_broadcast(traffic: Traffic, sender: int, n_numbers: int) -> None:
    traffic.broadcasts[sender] += 1
    traffic.numbers_broadcast += n_numbers


@inlined
def count_single(traffic: Traffic, sender: int, receiver: int, n_numbers: int) -> None:
    traffic.singles[sender] += 1
    traffic.singles_by_pair[sender, receiver] += 1
    traffic.numbers_in_singles += n_numbers


@inlined
def n_sent_by(traffic: Traffic, sender: int) -> int:
    return traffic.broadcasts[sender] * (len(traffic.broadcasts) - 1) + traffic.singles[sender]


@kernel
def n_messages(traffic: Traffic) -> int:
    count = 0
    for sender in range(len(traffic.broadcasts)):
        count += n_sent_by(traffic, sender)
    return count


def messages_by_pair(traffic: Traffic, n_agents: int) -> NDArray[np.int64]:
    """[sender, receiver], among the first agents."""
    sent = traffic.broadcasts[:n_agents, None] * (1 - np.eye(n_agents, dtype=np.int64))
    singles = traffic.singles_by_pair[:n_agents, :n_agents]
    return sent + singles if singles.size else sent


def traffic_totals(traffic: Traffic, problem: Problem) -> tuple[int, int, int]:
    """The messages, the numbers in them, and the links that their routes cross."""
    others = problem.n_agents - 1
    messages = hops = n_messages(traffic)
    if problem.network is not None:
        hops = int(np.vdot(messages_by_pair(traffic, problem.n_agents), problem.hops))
    return messages, traffic.numbers_broadcast * others + traffic.numbers_in_singles, hops
