"""The studies behind the manual's other tables. Their runs are in docs/tools/runs.

They are archives like those in the package, so the same script makes them and the same test
replays them. Users need none of them, and so they do not ship.
"""

import dataclasses
from pathlib import Path
from typing import Any

import generated

from fccma2b_env import Study

FOLDER = Path(__file__).resolve().with_name("runs")
RUNS = 300


def _archived(name: str, study: Study, **changes: Any) -> Study:
    return dataclasses.replace(study, folder=FOLDER, archive=f"{name}.runs", **changes)


def _without_curves(name: str, study: Study, runs: int = RUNS) -> Study:
    return _archived(name, study, runs=runs, checkpoints=())


STUDIES = {"variants": _without_curves("variants", Study.load("variants"))}
STUDIES["malicious"] = _without_curves("malicious", Study.load("malicious"), 100)  # long runs
STUDIES["generated"] = _without_curves("generated", generated.study())
# An archive holds no answers, so identification is played.
for name in ("collisions", "federated", "gossip", "linear", "adversarial", "matching"):
    STUDIES[name] = _archived(name, Study.load(name))
