"""Settings as JSON values. A large array stands as its digest, and is kept apart."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.outcomes import Outcomes

_LARGEST_LISTED = 20_000
Arrays = dict[str, NDArray[Any]]


def as_json(value: object, apart: Arrays | None) -> Any:
    """Adds what it leaves out to `apart`, by digest. Without `apart` it leaves out nothing."""
    if isinstance(value, np.ndarray):
        if apart is None or value.size <= _LARGEST_LISTED:
            return value.tolist()
        apart[digest := hashlib.sha256(value.data).hexdigest()] = value
        return {"shape": value.shape, "sha256": digest}
    if isinstance(value, Outcomes):
        if apart is None:
            return as_json(value._asdict(), None)
        digest = hashlib.sha256(value.values.tobytes() + value.counts.tobytes()).hexdigest()
        apart[digest] = np.array(value, dtype=np.float64)
        return {"mean": value.mean, "sha256": digest}
    if isinstance(value, Mapping):
        return {str(key): as_json(item, apart) for key, item in value.items()}
    return [as_json(item, apart) for item in value] if isinstance(value, tuple) else value


def from_json(value: object, apart: Mapping[str, NDArray[Any]]) -> Any:
    """Raises a `KeyError` if `apart` lacks an array."""
    if isinstance(value, list):
        return [from_json(item, apart) for item in value]
    if not isinstance(value, dict):
        return value
    if "sha256" not in value:
        return {key: from_json(item, apart) for key, item in value.items()}
    array = apart[value["sha256"]]
    return {"values": array[0], "counts": array[1]} if "mean" in value else array
