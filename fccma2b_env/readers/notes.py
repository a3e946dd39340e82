"""What a reader did to its input, told in the problem's notes and in warnings."""

import warnings
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import SETTINGS
from fccma2b_env.readers.cells import answer

_FLAGS = {"minimize", "header", "directed", "undirected", "by_agent", "replay"}


def quoted(names: Iterable[Any], most: int = 12) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(f"{name!r:.80}" for name in listed[:most]) + more


def options_of(reader: Any, arguments: Mapping[str, Any]) -> SimpleNamespace:
    """A reader's own keywords. A misspelt one is refused before a large file is read."""
    options = {name: arguments[name] for name in reader.__kwdefaults__}
    if unknown := arguments["settings"].keys() - SETTINGS:
        raise TypeError(checks.unknown("option or setting", min(unknown), [*options, *SETTINGS]))
    for name in options.keys() & _FLAGS:
        if options[name] not in (True, False, None):  # the text "false" would count as true
            checks.flag(name, options[name])
    if options["decimal"] is not None:
        checks.choice("decimal", options["decimal"], (".", ","))
    if options["skip_rows"] is not None:
        rows = checks.listing("skip_rows", options["skip_rows"], "row numbers")
        options["skip_rows"] = {checks.whole("skip_rows", row, 1) for row in rows}
    return SimpleNamespace(**options)


def refuse_lookalikes(names: Iterable[str], role: str, column: str | None = None) -> None:
    first: dict[str, str] = {}
    for name in sorted(names):
        if (twin := first.setdefault(answer(name), name)) != name:
            raise ValueError(
                f"The labels {twin!r} and {name!r} look alike. If they are one {role}, give "
                f"merge={ ({column: {twin: name}} if column else {twin: name}) }; if not, "
                f"merge={ ({column: {}} if column else {}) }."
            )


class Notes:
    """Notes for `Problem.describe`. Those that tell of lost data are also warnings."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self.add = self._notes.append
        self.warn = self._warnings.append

    def problem(self, derived: dict[str, Any], settings: Mapping[str, Any]) -> Problem:
        """The derived problem under the user's settings. Called by the public reader itself."""
        if settings.get("schedule") is not None:
            derived.pop("rates", None)
        # Popped, so that only two copies of a large log's outcomes exist at a time.
        notes = self._notes + self._warnings
        problem = Problem(outcomes=derived.pop("outcomes", None), notes=notes, **derived)
        if settings.get("notes") is not None:
            added = SETTINGS["notes"].check("notes", settings["notes"])
            settings = {**settings, "notes": problem.notes + added}
        problem = problem.replace(**settings)
        for sentence in self._warnings:
            warnings.warn(sentence, UserWarning, stacklevel=3)
        return problem
