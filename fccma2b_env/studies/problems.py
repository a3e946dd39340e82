"""From a study's `[problem]` section to a `Problem`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fccma2b_env.evaluation.user_code import load_object
from fccma2b_env.problem import checks
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem, with_changes
from fccma2b_env.problem.settings import SETTINGS

SOURCES = ("scenario", "table", "graph")
RIVALS = (SOURCES, ("periods", "rates"))
PROBLEM_KEYS = (*SETTINGS, *SOURCES)
OF_PAYOFF = "payoff."  # as in payoff.feedback


def is_problem_key(key: str) -> bool:
    return key in PROBLEM_KEYS or key.startswith(OF_PAYOFF)


def with_payoff_found(settings: Mapping[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    """A payoff's module is looked for in `folders`."""
    given = settings.get("payoff")
    table = given if isinstance(given, Mapping) else {"use": given}
    if not (isinstance(use := table.get("use"), str) and ":" in use):
        return dict(settings)
    return {**settings, "payoff": {**table, "use": load_object(use, [*folders])}}


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A problem section with some changes. Sources replace each other, as periods and rates do."""
    if not changes.keys().isdisjoint(SOURCES):
        base = {key: value for key, value in base.items() if key not in SOURCES}
    return with_changes(base, changes)


class ProblemBuilder:
    """Builds a study's problems, reading each file once. Paths are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, Problem] = {}

    def build(self, section: Mapping[str, Any]) -> Problem:
        settings = {key: value for key, value in section.items() if key in SETTINGS}
        parameters = {
            key.removeprefix(OF_PAYOFF): value
            for key, value in section.items()
            if key.startswith(OF_PAYOFF)
        }
        if parameters:
            settings = with_changes(settings, {"payoff": parameters})
        settings = with_payoff_found(settings, [Path(), self.folder])
        sources = [key for key in SOURCES if key in section]
        if len(sources) > 1:
            raise ValueError(f"Give {' or '.join(sources)}, not both.")
        if sources in ([], ["scenario"]):
            return as_problem(section.get("scenario"), **settings)
        key = json.dumps({sources[0]: section[sources[0]]}, default=str)
        if key not in self._read:
            self._read[key] = self._from_file(sources[0], section[sources[0]])
        return self._read[key].replace(**settings)

    def _from_file(self, source: str, options: Any) -> Problem:
        if not isinstance(options, Mapping) or not isinstance(options.get("path"), str | Path):
            raise ValueError(f"{source} must be a table with a path; got {checks.shown(options)}.")
        options = dict(options)
        path = self.folder / options.pop("path")
        if source == "graph":
            from fccma2b_env.readers.networks import from_network

            return from_network(path, **options)
        from fccma2b_env.readers.tables import from_table

        if isinstance(options.get("gold_file"), str):
            options["gold_file"] = self.folder / options["gold_file"]
        return from_table(path, **options)
