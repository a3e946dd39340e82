"""One bound on the memory that an episode takes, with its instance and its players.

It counts by size, not by array, and each figure leaves room. A test holds it above real use.
"""

import numpy as np

from fccma2b_env.engine.comms import sizing
from fccma2b_env.engine.comms.deliveries import DELIVERY, MOST_BUCKETS
from fccma2b_env.engine.comms.payloads import PAYLOAD
from fccma2b_env.engine.comms.pool import MOST_PLACES
from fccma2b_env.engine.model.feedback import FEEDBACK, most_waiting
from fccma2b_env.engine.spec import EpisodeSpec
from fccma2b_env.jit.states import FlatState, n_words
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.payoff_setting import is_ours
from fccma2b_env.problem.problem import Problem

_FIXED = 150_000
_PER_AGENT = 4_000  # most of it is the player: its generator, its context and its agent
_PER_ARM = 160
_PER_CELL = 48  # for each agent and arm, and again for each kind of table that agents keep apart
_PER_PAIR = 56  # for each two agents, and again for each kind of table between them
_PER_NUMBER = 24  # of which the episode keeps a few copies


def episode_bytes(spec: EpisodeSpec, numbers_per_agent: int = 0) -> int:
    """`numbers_per_agent` are those kept beside it, such as states or observations."""
    problem = spec.problem
    n_agents = problem.n_agents
    n_arms = problem.n_arms
    n_cells = n_agents * n_arms
    tables_by_agent = (
        True,  # pulls and local sets
        not spec.all_know_the_same,
        problem.has_own_means or problem.payoff is not None,
        not spec.protocols <= {"immediate", "none"},
    )
    tables_by_pair = (
        spec.has_traffic,
        problem.network is not None,
        problem.uptime is not None,
        spec.needs_dispatcher,
    )
    counts_by_sender = spec.by_sender + ("on-demand" in spec.protocols)
    n_numbers = (
        n_agents * numbers_per_agent
        + 2 * problem.n_local
        + n_cells * (problem.n_features + n_agents * counts_by_sender)
        + sum(len(arm.values) for arm in problem.outcomes or ())
        + 2 * len(problem.change_slots) * (n_arms + n_agents)
        + _numbers_in_payoff(problem)
    )
    n_payloads, n_deliveries = sizing.most_in_flight(spec)
    trays = sizing.tray_shape(spec)
    return (
        _FIXED
        + _PER_AGENT * n_agents
        + _PER_ARM * n_arms
        + _PER_CELL * n_cells * sum(tables_by_agent)
        + _PER_PAIR * n_agents**2 * sum(tables_by_pair)
        + _PER_NUMBER * n_numbers
        + PAYLOAD.itemsize * n_payloads
        + FEEDBACK.itemsize * most_waiting(problem)
        + DELIVERY.itemsize * n_deliveries
        + 4 * (trays.n_trays * trays.room + 2 * min(sizing.wheel_span(spec), MOST_BUCKETS))
    )


def _numbers_in_payoff(problem: Problem) -> int:
    """In its state, and in its arrays, of which each episode of a user's payoff has a copy."""
    payoff = problem.payoff
    if payoff is None:
        return 0
    n_numbers = 0
    state_class = getattr(payoff, "State", None)
    if isinstance(state_class, type) and issubclass(state_class, FlatState):
        n_numbers += n_words(state_class(n_arms=problem.n_arms, n_agents=problem.n_agents))
    if not is_ours(payoff):
        attributes = getattr(payoff, "__dict__", {}).values()
        n_numbers += sum(value.nbytes // 8 for value in attributes if isinstance(value, np.ndarray))
    return n_numbers


def require_room(
    spec: EpisodeSpec, *, copies: int = 1, processes: int = 1, numbers_per_agent: int = 0
) -> None:
    """Refuse episodes that cannot fit in memory."""
    problem = spec.problem
    in_flight = max(sizing.most_in_flight(spec))
    what = f"An episode with {problem.n_agents:,} agents and {problem.n_arms:,} arms"
    if in_flight > 0:
        what += f", and up to {in_flight:,} messages in flight,"
    if copies > 1:
        what += f" in {copies:,} copies"
    advice = "Use fewer agents, arms, copies or workers, or a shorter delay."
    require_memory(copies * episode_bytes(spec, numbers_per_agent), what, advice, processes)
    if in_flight > MOST_PLACES:
        raise MemoryError(f"{what} is past the limit of {MOST_PLACES:,} messages.")
