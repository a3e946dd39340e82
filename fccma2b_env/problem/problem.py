"""A problem: the frozen, validated settings from which each episode's instance is drawn."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.declaring import Keeps, documented
from fccma2b_env.problem.description import describe
from fccma2b_env.problem.inference import resolved_settings
from fccma2b_env.problem.instance import Instance, draw_instance
from fccma2b_env.problem.outcomes import Outcomes
from fccma2b_env.problem.settings import SETTINGS, Settings, check_names, checked_settings

_LARGEST_LISTED = 20_000  # in JSON, a larger array stands as its digest


@documented
class Problem(Settings):
    """The settings of an FC-CMA2B problem, given as keywords and read as attributes.

    A setting that is None is not given.

    Example:
        >>> Problem(means=[0.9, 0.7, 0.5], local_arms=[[0], [1, 2]], periods=[1, 3]).n_agents
        2
    """

    if not TYPE_CHECKING:  # type checkers and editors derive the signature from `Settings`

        def __init__(self, **settings: Any) -> None:
            self._resolve(settings)

    def _resolve(self, settings: Mapping[str, Any]) -> None:
        given = checked_settings(settings)
        vars(self).update(resolved_settings(given), _given=given)
        if self.network is not None:
            _ = self.delays  # so that a bad link is refused now

    def replace(self, **settings: Any) -> "Problem":
        """A copy with other settings. None drops one, and what was inferred is inferred again."""
        check_names(settings)
        kept = dict(self._given)
        for one, other in (("periods", "rates"), ("rates", "periods")):
            if settings.get(one) is not None:
                kept.pop(other, None)
        return Problem(**kept | settings) if settings else self

    def instance(self, seed: int) -> "Instance[Problem]":
        """The ground truth of the episode with this seed."""
        return draw_instance(self, seed)

    def describe(self) -> str:
        """A few lines on the arms, the gaps, who holds what, the rates and the messages."""
        return describe(self)

    def _keeps(self, property_: Keeps) -> bool:
        """Whether every setting that departs from the paper's model is known to keep this."""
        return all(
            property_ in SETTINGS[name].keeps or SETTINGS[name].is_default(value)
            for name, value in self._given.items()
        )

    def _as_json(self) -> dict[str, Any]:
        """The given settings as JSON values."""
        return {name: _plain(value) for name, value in self._given.items()}

    @cached_property
    def _digest(self) -> str:
        """Equal for problems with equal settings, given or inferred. Notes do not count.

        Defaults are left out, so that a setting added later changes no stored run's key.
        """
        resolved = {
            name: _plain(getattr(self, name))
            for name, setting in SETTINGS.items()
            if name != "notes" and not setting.is_default(getattr(self, name))
        }
        return hashlib.sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise FrozenInstanceError(f"A Problem is frozen. Use problem.replace({name}=...).")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {"given": self._given}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resolve(state["given"])

    def __repr__(self) -> str:
        listed = (f"{name}={checks.shown(value)}" for name, value in self._given.items())
        return f"Problem({', '.join(listed)})"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.size <= _LARGEST_LISTED:
            return value.tolist()
        return {"shape": value.shape, "sha256": hashlib.sha256(value.data).hexdigest()}
    if isinstance(value, Outcomes):
        digest = hashlib.sha256(value.values.data)
        digest.update(value.counts.data)
        return {"mean": value.mean, "sha256": digest.hexdigest()}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
