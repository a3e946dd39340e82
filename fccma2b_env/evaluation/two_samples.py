"""Whether an agent acts otherwise alone than beside its teammates, by more than luck.

It is a test by betting. From the replays so far, we guess which of two new ones was played alone,
and stake most of our wealth on it. If both follow one law, a guess is right half the time at most,
so the wealth ever grows n-fold with a chance of at most 1/n (Ville's inequality).
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_STAKE = 0.8
_PROOF = 1e9  # of wealth, from 1
_RUIN = 0.01
_MOST_BETS = 100


class Replays(NamedTuple):
    """What an agent did in each call, by the call's number, with independent luck."""

    beside: dict[int, str]
    alone: dict[int, str]


def telling_call(first: Replays, more: Iterable[Replays]) -> int | None:
    """The call that differs most, or None if luck may explain all."""
    surplus = Counter(first.beside.items())  # how much more often it is seen beside teammates
    surplus.subtract(first.alone.items())

    def likeness(outcomes: dict[int, str]) -> int:
        # Cubed, so that one call that always differs outweighs many that do so by luck.
        return sum(surplus[outcome] ** 3 for outcome in outcomes.items())

    wealth = 1.0
    for beside, alone in itertools.islice(more, _MOST_BETS):
        is_right = likeness(beside) > likeness(alone)
        wealth *= 1 + _STAKE if is_right else 1 - _STAKE
        if wealth < _RUIN:
            break
        if wealth > _PROOF:
            call, _ = max(surplus, key=surplus.__getitem__)
            return call
        surplus.update(beside.items())
        surplus.subtract(alone.items())
    return None
