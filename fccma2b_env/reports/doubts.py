"""What makes a tuning's choice doubtful. A verdict against that choice is as doubtful."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from fccma2b_env.metrics.verdicts import UNDECIDED
from fccma2b_env.policy.parameters import as_text
from fccma2b_env.problem.description import counted

Parameters = Mapping[str, Any]


def grid_ends(chosen: Parameters, candidates: Sequence[Parameters]) -> list[str]:
    """The chosen values that are the least or the most of their grid, as in "alpha=0.1"."""
    ends = []
    for name, value in chosen.items():
        values = [candidate[name] for candidate in candidates]
        is_ordered = all(map(_is_number, values)) and len(set(values)) > 1
        if is_ordered and value in (min(values), max(values)):
            ends.append(as_text({name: value}))
    return ends


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def doubt_about(trials: Sequence[Mapping[str, Any]]) -> str:
    """A few words, from the trials of a job as `study.json` has them; empty without a doubt."""
    if not trials:
        return ""
    chosen = next(trial["parameters"] for trial in trials if trial["outcome"]["chosen"])
    ends = grid_ends(chosen, [trial["parameters"] for trial in trials])
    doubts = [f"{end} ends its grid" for end in ends]
    if n_close := sum(trial["outcome"]["verdict"] == UNDECIDED for trial in trials):
        doubts.append(f"{counted(n_close, 'other candidate')} may be better")
    return "; ".join(doubts)
