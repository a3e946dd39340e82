"""The door for stored data: a manifest of any version passes through here as it is read.

So all other code sees one shape. Nothing on disk is changed.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fccma2b_env.metrics.definitions import MAX_WRONG
from fccma2b_env.policy.parameters import as_text
from fccma2b_env.policy.registry import built_in_names
from fccma2b_env.problem.locked_runs import locked_share
from fccma2b_env.problem.problem import Problem
from fccma2b_env.studies import store

_OUTCOME_OF_0_2 = ("regret_mean", "regret_low", "regret_high", "cost_mean", "chosen")
_STUDENTS_LIMITS = ("regret_low", "regret_high")  # stored until 0.3, and too narrow


def read_upgraded(folder: Path) -> dict[str, Any]:
    """A folder's manifest, with every key that this version writes.

    Versions 0.1 and 0.2 did not store the whole study, so their `policies` are None.
    """
    study = store.read_manifest(folder)
    lacking: dict[str, Any] = {
        "tuning_runs": study["runs"],
        "precision": None,
        "max_wrong": MAX_WRONG,
        "archive": None,
        "terms": None,
        "policies": None,
        "looks": {},
    }
    study = study | {key: value for key, value in lacking.items() if key not in study}
    study["points"] = [_point(point, folder) for point in study["points"]]
    study["cells"] = [_cell(cell, study) for cell in study["cells"]]
    if "code" not in study:
        study["code"] = _code_of_0_3(folder, study)
    return study


def _code_of_0_3(folder: Path, study: Mapping[str, Any]) -> dict[str, Any]:
    """It kept the digests of the user's modules beside each key's runs, by name."""
    code = {}
    for cell in study["cells"]:
        path = store.runs_folder(folder, cell["key"]) / "sources.json"
        with contextlib.suppress(
            OSError, ValueError, TypeError, AttributeError
        ):  # none, or damaged
            for name, (file, digest) in json.loads(path.read_bytes()).items():
                if file:
                    code[name] = {"file": file, "digest": digest, "place": None}
    return code


def _point(point: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "locked_share" in point:
        return point
    try:
        # The share rests on the instance's means, and opening a folder must run none of its code.
        share = locked_share(Problem(**store.load_problem(folder, point) | {"payoff": None}))
    except ValueError:  # version 0.1 did not store outcomes or large arrays
        share = None
    return {"parameters": {}} | point | {"locked_share": share}


def _cell(cell: dict[str, Any], study: Mapping[str, Any]) -> dict[str, Any]:
    problem = study["points"][cell["point"]]["problem"]
    runs = cell.get("runs", study["runs"])
    lacking = {
        "parameters_text": as_text(cell["parameters"]),
        "recipes": _recipes_of_0_1(cell),
        "protocols": [problem.get("sharing", "immediate")],
        "knows": [],
        "metrics": {},
        "unsuited": None,
        "is_challenger": False,
        "is_built_in": all(name in built_in_names() for name in cell["uses"]),
        "trials": [_trial_of_0_2(row) for row in cell.get("tried", ())],
        "looks": [runs],
        "runs": runs,
    }
    cell = cell | {key: value for key, value in lacking.items() if key not in cell}
    return cell | {"trials": upgraded_trials(cell["trials"])}


def _recipes_of_0_1(cell: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """It stored the classes' names and the label, but not which agent of a team played which."""
    if len(cell["uses"]) > 1:
        return None
    use = built_in_names().get(cell["uses"][0], cell["policy"].partition(",")[0])
    return [{"use": use} | cell["parameters"]]


def _trial_of_0_2(row: Mapping[str, Any]) -> dict[str, Any]:
    """It kept a candidate's parameters and its outcome in one table, and gave no verdicts."""
    return {
        "parameters": {name: value for name, value in row.items() if name not in _OUTCOME_OF_0_2},
        "outcome": {name: row[name] for name in _OUTCOME_OF_0_2} | {"verdict": ""},
    }


def upgraded_trials(trials: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of a manifest or of an archive."""
    upgraded = []
    for trial in trials:
        kept = {name: own for name, own in trial["outcome"].items() if name not in _STUDENTS_LIMITS}
        upgraded.append({"parameters": trial["parameters"], "outcome": kept})
    return upgraded
