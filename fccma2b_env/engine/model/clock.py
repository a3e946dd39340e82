"""Who decides in which slot. An absent agent does not decide, and messages to it are lost."""

import functools
from fractions import Fraction

import numpy as np

from fccma2b_env.engine.streams import in_slot, uniform
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags, Floats2D, Indices, Ints, Keys
from fccma2b_env.jit.intrinsics import count_up_to
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys


class Presence(Struct):
    """The slots in which each agent is there."""

    has_absences: bool
    # Agent j comes, goes, comes and so on in the slots from starts[j] to starts[j + 1].
    turns: Ints
    starts: Ints


def new_presence(problem: Problem) -> Presence:
    if not problem.present:
        return Presence()
    turns = [
        [slot for first, last in problem.present[agent] for slot in (first, last + 1)]
        if agent in problem.present
        else [1]
        for agent in range(problem.n_agents)
    ]
    return Presence(
        has_absences=True,
        turns=frozen(np.array([slot for own in turns for slot in own], dtype=np.int64)),
        starts=frozen(np.cumsum([0, *map(len, turns)], dtype=np.int64)),
    )


@inlined
def is_absent(presence: Presence, agent: int, slot: int) -> bool:
    if not presence.has_absences:
        return False
    turns = presence.turns[presence.starts[agent] : presence.starts[agent + 1]]
    return count_up_to(turns, slot) % 2 == 0


NEVER = 2**62


class Clock(Struct):
    """The current slot, its deciders, and when each agent decides next."""

    slot: int  # the slot being played
    shown_slot: Ints  # the same, as the array of one that an observation reads
    horizon: int
    active: Flags
    deciders: Indices  # the first n_deciders are this slot's, in index order
    n_deciders: int
    next_busy_slot: int  # nobody decides between this slot and that one
    always_everyone: bool
    presence: Presence

    is_random: bool
    chances: Floats2D  # [agent, slot − 1], or one column for all slots
    keys: Keys

    # At rate p/q, decisions are q // p slots apart, or one more whenever the surplus runs out.
    next_slot: Ints
    whole_gap: Ints
    gap_remainder: Ints
    numerator: Ints
    surplus: Ints


@functools.lru_cache(maxsize=4096)
def _as_fraction(rate: float) -> tuple[int, int]:
    fraction = Fraction(rate).limit_denominator(10**9)
    return fraction.as_integer_ratio() if fraction else (1, NEVER)


def rate_fractions(problem: Problem) -> tuple[Ints, Ints]:
    """Each agent's rate as numerator and denominator. A server's next decision never comes."""
    if problem.periods is not None:
        return np.ones(problem.n_agents, dtype=np.int64), np.where(
            problem.rates > 0, problem.periods, NEVER
        )
    fractions = np.array([_as_fraction(rate) for rate in problem.rates.tolist()], dtype=np.int64)
    return fractions[:, 0].copy(), fractions[:, 1].copy()


def most_decisions_within(problem: Problem, slots: int) -> int:
    """Of the whole team, in any stretch of so many slots."""
    rates = 1.0 if problem.activation == "random" else problem.rates + 1e-9
    by_agent = np.floor(min(slots, problem.horizon) * rates) + 1
    return int(np.broadcast_to(by_agent, problem.n_agents).sum())


def new_clock(problem: Problem) -> Clock:
    """A clock that stands before slot 1."""
    n_agents = problem.n_agents
    clock = Clock(
        shown_slot=np.zeros(1, dtype=np.int64),
        horizon=problem.horizon,
        active=np.zeros(n_agents, dtype=np.bool_),
        deciders=np.zeros(n_agents, dtype=np.uint32),
        presence=new_presence(problem),
        is_random=problem.activation == "random",
    )
    if clock.is_random:
        clock.chances = problem.rates[:, None] if problem.schedule is None else problem.schedule
        return clock
    numerator, denominator = rate_fractions(problem)
    clock.always_everyone = bool((numerator == denominator).all()) and not problem.present
    clock.numerator = numerator
    clock.whole_gap, clock.gap_remainder = np.divmod(denominator, numerator)
    clock.next_slot = -(-denominator // numerator)
    clock.surplus = clock.next_slot * numerator - denominator
    return clock


def start_clock(clock: Clock, seed: int) -> None:
    if clock.is_random:
        clock.keys = keys(seed, Stream.ACTIVATIONS, len(clock.active))
    open_slot(clock, 1)


@inlined
def open_slot(clock: Clock, slot: int) -> None:
    """Move to a slot no later than `next_busy_slot`, and find who decides in it."""
    clock.slot = clock.shown_slot[0] = slot
    if clock.always_everyone and 1 < slot <= clock.horizon:
        clock.next_busy_slot = slot + 1
    elif slot < clock.next_busy_slot or slot > clock.horizon:
        for turn in range(clock.n_deciders):
            clock.active[clock.deciders[turn]] = False
        clock.n_deciders = 0
    elif clock.is_random:
        _draw_deciders(clock, slot)
    else:
        _find_periodic_deciders(clock, slot)
    if clock.presence.has_absences:
        _drop_the_absent(clock)


@kernel
def _drop_the_absent(clock: Clock) -> None:
    n_due = clock.n_deciders
    clock.n_deciders = 0
    for agent in clock.deciders[:n_due]:
        clock.active[agent] = not is_absent(clock.presence, agent, clock.slot)
        clock.deciders[clock.n_deciders] = agent
        clock.n_deciders += int(clock.active[agent])


@inlined
def _draw_deciders(clock: Clock, slot: int) -> None:
    chances = clock.chances
    active = clock.active
    deciders = clock.deciders
    column = min(slot, chances.shape[1]) - 1
    count = 0
    for agent in range(len(active)):
        active[agent] = uniform(in_slot(clock.keys[agent], slot), 0) < chances[agent, column]
        deciders[count] = agent
        count += int(active[agent])
    clock.n_deciders = count
    clock.next_busy_slot = slot + 1


@inlined
def _find_periodic_deciders(clock: Clock, slot: int) -> None:
    next_slot = clock.next_slot
    active = clock.active
    surplus = clock.surplus
    count = 0
    soonest = NEVER
    for agent in range(len(active)):
        active[agent] = next_slot[agent] == slot
        if active[agent]:
            clock.deciders[count] = agent
            count += 1
            next_slot[agent] += clock.whole_gap[agent]
            surplus[agent] -= clock.gap_remainder[agent]
            if surplus[agent] < 0:
                surplus[agent] += clock.numerator[agent]
                next_slot[agent] += 1
        soonest = min(soonest, next_slot[agent])
    clock.n_deciders = count
    clock.next_busy_slot = soonest
