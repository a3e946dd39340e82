"""Guards against a result that is not what it seems: warnings, and playing a run again here.

What a policy depends on cannot be listed: files, variables, values set anywhere. Whether it still
plays the same run can be seen.
"""

import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fccma2b_env.evaluation.batch import RunSpec, play_batch
from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.policy.declarations import names_of_team, without_sharing
from fccma2b_env.policy.machine_code import is_built_in

_PACKAGE = Path(__file__).parents[1]


class Caution(UserWarning):
    """The runs are played and kept, but should be read with care."""


def caution(texts: Iterable[str], category: type[Caution] = Caution) -> None:
    """Warn of each text once, in the name of the user's line that called us."""
    level = 1
    frame = inspect.currentframe()
    while frame and (
        _is_ours(frame.f_code.co_filename) or frame.f_globals.get("__name__") == "contextlib"
    ):
        level = level + 1
        frame = frame.f_back
    for text in dict.fromkeys(texts):
        warnings.warn(text, category, stacklevel=level)


def _is_ours(file: str) -> bool:
    return Path(file).is_relative_to(_PACKAGE)


def _classes(policies: Iterable[object]) -> set[type]:
    """A policy may be a class itself."""
    plain = map(without_sharing, policies)
    return {policy if isinstance(policy, type) else type(policy) for policy in plain}


def are_built_in(policies: Iterable[object]) -> bool:
    return all(map(is_built_in, _classes(policies)))


def any_built_in(policies: Iterable[object]) -> bool:
    """Whether any is a baseline, or is derived from one."""
    return any(is_built_in(base) for cls in _classes(policies) for base in cls.__mro__)


def play_again(batch: RunSpec, seed: int) -> Result | None:
    """One run of the batch's policies on its problem, or None if they raise."""
    return play_batch(batch.with_seeds([seed]), lambda runs: None, True).result


def telling_seeds(result: Runs) -> list[int]:
    """Return the seeds most likely to show a change: the worst, the best and the middle run's."""
    order = np.lexsort((result.seeds, result.regret))
    return [*dict.fromkeys(result.seeds[order[[-1, 0, len(order) // 2]]].tolist())]


def has_run(result: Runs, run: Runs | None) -> bool:
    """Whether a result holds this one run, bit for bit."""
    return run is not None and result._holds(run)


class NotRepeating(Caution):
    """A policy plays different runs from one seed."""


def repeats(batch: RunSpec, run: Result) -> bool:
    """Whether a run that was just played here comes out the same again. If not, this warns."""
    if has_run(run, play_again(batch, int(run.seeds[0]))):
        return True
    names = names_of_team(batch.parts)
    text = (
        f"{names} does not repeat itself: one seed gave two different runs. So its results cannot "
        "be reproduced, and its stored runs are never reused. Draw from context.rng alone, or "
        "in a payoff from its world, and keep no state between episodes."
    )
    caution([text], NotRepeating)
    return False
