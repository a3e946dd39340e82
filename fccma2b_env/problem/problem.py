"""A problem: the frozen, validated settings from which each episode's instance is drawn."""

import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from fccma2b_env.problem import checks, payoff_setting
from fccma2b_env.problem.declaring import FastPath, documented
from fccma2b_env.problem.description import describe
from fccma2b_env.problem.inference import resolved_settings
from fccma2b_env.problem.instance import Instance, draw_instance
from fccma2b_env.problem.json_form import as_json
from fccma2b_env.problem.outcomes import with_plain_outcomes
from fccma2b_env.problem.seeds import checked_seed, varied_position
from fccma2b_env.problem.settings import SETTINGS, Settings, check_names, checked_settings
from fccma2b_env.problem.validation import vary

_MOST_DRAWN = 1024  # of the problems that `vary` gives, this many are kept
_MOST_COMBINED = 64  # up to this many are all checked at once


@documented
class Problem(Settings):
    """The settings of an FC-CMA2B problem, given as keywords and read as attributes.

    A setting that is None is not given. One that `vary` draws reads as its first value here, and
    as the drawn one in `instance.problem`.

    Example:
        >>> Problem(means=[0.9, 0.7, 0.5], local_arms=[[0], [1, 2]], periods=[1, 3]).n_agents
        2
    """

    if not TYPE_CHECKING:  # type checkers and editors derive the signature from `Settings`

        def __init__(self, **settings: Any) -> None:
            self._resolve(settings)

    def _resolve(self, settings: Mapping[str, Any]) -> None:
        options = {} if settings.get("vary") is None else vary("vary", settings["vary"])
        for name in options:
            if settings.get(name) is not None:
                raise ValueError(f"Give {name} or let vary draw it, not both.")
        first = {name: values[0] for name, values in options.items()}
        given = checked_settings({**settings, **first, "vary": None})
        vars(self).update(resolved_settings(given), given=given)
        if self.network is not None:
            _ = self.delays  # so that a bad link is refused now
        if hasattr(self.payoff, "unsuited") and (reason := self.payoff.unsuited(self)):
            name = type(self.payoff).__name__
            raise ValueError(f"The payoff {name} does not apply to this problem. {reason}")
        if options:
            self._add_options(options, settings.get("link_delay"))

    def _add_options(self, options: Mapping[str, tuple[Any, ...]], link_delay: object) -> None:
        """Check each value beside the first of all other settings, and each combination of few."""
        # The name of the links' attribute is not kept, but each drawn graph needs it.
        beside = {"network": {"link_delay": link_delay}} if isinstance(link_delay, str) else {}
        by_name = {
            name: [self._alternative({name: value} | beside.get(name, {})) for value in values]
            for name, values in options.items()
        }
        checked = {
            name: tuple(each.given.get(name) for each in by_name[name]) for name in sorted(by_name)
        }
        alternatives = [each for problems in by_name.values() for each in problems]
        if len(checked) > 1 and math.prod(map(len, checked.values())) <= _MOST_COMBINED:
            picks = itertools.product(*([(name, v) for v in own] for name, own in checked.items()))
            alternatives = [self._alternative(dict(pick)) for pick in picks]
        fixed = {name: value for name, value in self.given.items() if name not in options}
        vars(self).update(
            vary=MappingProxyType(checked),
            given=fixed | {"vary": checked},
            _options=tuple(alternatives),
        )

    @property
    def alternatives(self) -> tuple["Problem", ...]:
        """Problems without `vary`, among which each value that it can draw is found."""
        return vars(self).get("_options", (self,))

    @property
    def messages_cost(self) -> bool:
        return any(each.message_cost > 0 for each in self.alternatives)

    def _alternative(self, values: dict[str, Any]) -> "Problem":
        try:
            other = Problem(**self.given | values)
        except ValueError as error:
            drawn = ", ".join(f"{name}={checks.shown(value)}" for name, value in values.items())
            raise ValueError(f"With {drawn} from vary: {error}") from None
        for size in ("n_arms", "n_agents", "horizon"):
            if getattr(other, size) != getattr(self, size):
                raise ValueError(
                    f"vary[{next(iter(values))!r}] gives {size} {getattr(self, size):,} and "
                    f"{getattr(other, size):,}. It must be the same in every episode."
                )
        return other

    def replace(self, **settings: Any) -> "Problem":
        """A copy with other settings. None drops one, and what was inferred is inferred again."""
        check_names(settings)
        return Problem(**with_changes(self.given, settings)) if settings else self

    def instance(self, seed: int) -> "Instance[Problem]":
        """The ground truth of the episode with this seed."""
        seed = checked_seed(seed)
        return draw_instance(self._drawn(*self._positions(seed)) if self.vary else self, seed)

    def _positions(self, seed: int) -> tuple[int, ...]:
        """Of the values of `vary` that a seed draws."""
        return tuple(varied_position(seed, name, len(own)) for name, own in self.vary.items())

    def drawn_with(self, seeds: Iterable[int]) -> Iterator["Problem"]:
        """Problems without `vary`: one for each of its values, and all that these seeds draw."""
        yield from self.alternatives
        if len(self.vary) > 1 and math.prod(map(len, self.vary.values())) > _MOST_COMBINED:
            for positions in dict.fromkeys(map(self._positions, seeds)):
                yield self._drawn(*positions)

    @cached_property
    def _drawn(self) -> Callable[..., "Problem"]:
        """The problem with the values at some positions of `vary`."""

        @functools.lru_cache(_MOST_DRAWN)
        def drawn(*positions: int) -> Problem:
            picks = zip(self.vary.items(), positions, strict=True)
            values = {name: options[position] for (name, options), position in picks}
            return Problem(**self.given | values | {"vary": None})

        return drawn

    def describe(self) -> str:
        """A few lines on the arms, the gaps, who holds what, the rates and the messages."""
        return describe(self)

    def allows(self, fast_path: FastPath) -> bool:
        """Whether every setting that is in use is known to allow it."""
        return all(SETTINGS[name].allows(fast_path, value) for name, value in self.given.items())

    @property
    def as_data(self) -> dict[str, Any]:
        """The given settings, for `as_json`."""
        if self.payoff is None:
            return self.given
        return self.given | {"payoff": payoff_setting.as_data(self.given["payoff"])}

    @cached_property
    def digest(self) -> str:
        """Equal for problems with equal settings, given or inferred. Notes do not count.

        Defaults are left out, so that a setting added later changes no stored run's key.
        """
        resolved = {
            name: getattr(self, name)
            for name, setting in SETTINGS.items()
            if name != "notes" and not setting.is_default(getattr(self, name))
        }
        if self.payoff is not None:
            resolved["payoff"] = payoff_setting.identity_of(self.payoff)
        text = json.dumps(as_json(resolved, {}), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise FrozenInstanceError(f"A Problem is frozen. Use problem.replace({name}=...).")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that the pickle names no module of ours that may move."""
        return {"given": with_plain_outcomes(self.given)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resolve(state["given"])

    def __repr__(self) -> str:
        listed = (f"{name}={checks.shown(value)}" for name, value in self.given.items())
        return f"Problem({', '.join(listed)})"


def with_changes(given: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A change replaces a setting whether it was fixed or drawn, and periods replace rates."""
    drawn_now = changes["vary"] if isinstance(changes.get("vary"), Mapping) else {}
    replaced = {*changes, *drawn_now}
    for one, other in (("periods", "rates"), ("rates", "periods")):
        if changes.get(one) is not None or one in drawn_now:
            replaced.add(other)
    kept = {name: value for name, value in given.items() if name not in replaced}
    if isinstance(kept.get("vary"), Mapping):
        kept["vary"] = {name: own for name, own in kept["vary"].items() if name not in replaced}
    changed = kept | dict(changes)
    if "payoff" in changes:
        changed["payoff"] = payoff_setting.with_parameters(given.get("payoff"), changes["payoff"])
    return changed


Problem.__module__ = "fccma2b_env"  # pickles name it so, and its file is free to move
