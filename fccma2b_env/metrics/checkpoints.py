"""The slots after which a run's curves are read."""

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks

_N_CHECKPOINTS = 200
Checkpoints = str | tuple[int, ...]


def checked_checkpoints(given: object, horizon: int) -> Checkpoints:
    if isinstance(given, str):
        return checks.choice("checkpoints", given, ("even", "log"))
    listed = checks.listing("checkpoints", given, 'slots, or "even" or "log"')
    return tuple(sorted({checks.whole("A checkpoint", slot, 1, horizon) for slot in listed}))


def checkpoint_slots(checkpoints: Checkpoints, horizon: int) -> NDArray[np.int64]:
    """They end at the horizon."""
    count = min(horizon, _N_CHECKPOINTS)
    if checkpoints == "even":
        return np.arange(1, count + 1, dtype=np.int64) * horizon // count
    slots = np.geomspace(1, horizon, count).round() if checkpoints == "log" else checkpoints
    return np.unique(np.minimum(np.append(slots, horizon), horizon).astype(np.int64))
