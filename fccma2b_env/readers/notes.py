"""What a reader did to its input, told in the problem's notes and in warnings."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import SETTINGS


def quoted(names: Iterable[Any], most: int = 12) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(f"{name!r:.80}" for name in listed[:most]) + more


def check_keywords(reader: Callable[..., Problem], settings: Mapping[str, Any]) -> None:
    """Refuse a misspelt keyword before a large file is read."""
    parameters = inspect.signature(reader).parameters.values()
    options = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    for name in settings:
        if name not in SETTINGS:
            raise TypeError(checks.unknown("option or setting", name, [*options, *SETTINGS]))


def check_flag(option: str, value: Any) -> None:
    # The text "false" would count as true.
    if value not in (True, False):
        raise ValueError(f"{option} must be true or false; got {checks.shown(value)}.")


class Notes:
    """Notes for `Problem.describe`. Those that a script must not miss are also warnings."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._warnings: list[str] = []

    def add(self, sentence: str) -> None:
        self._notes.append(sentence)

    def warn(self, sentence: str) -> None:
        self._warnings.append(sentence)

    def problem(self, derived: dict[str, Any], settings: Mapping[str, Any]) -> Problem:
        """The derived problem under the user's settings. Called by the public reader itself."""
        if settings.get("schedule") is not None:
            derived.pop("rates", None)
        # Popped, so that only two copies of a large log's outcomes exist at a time.
        problem = Problem(
            outcomes=derived.pop("outcomes", None), notes=self._notes + self._warnings, **derived
        )
        if settings.get("notes") is not None:
            added = SETTINGS["notes"].check("notes", settings["notes"])
            settings = {**settings, "notes": problem.notes + added}
        problem = problem.replace(**settings)
        for sentence in self._warnings:
            warnings.warn(sentence, UserWarning, stacklevel=3)
        return problem
