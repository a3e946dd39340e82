"""Playing a result folder's whole study again, from the folder alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fccma2b_env.metrics.runs import Runs
from fccma2b_env.studies import store
from fccma2b_env.studies.archive import Archive
from fccma2b_env.studies.job_maker import jobs_at
from fccma2b_env.studies.jobs import Point
from fccma2b_env.studies.plan import Plan
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.shipped import archive_of
from fccma2b_env.studies.source_copy import FolderCode, require_stored


def stored_plan(folder: Path, study: dict[str, Any], say: Callable[[str], Any]) -> Plan:
    if study["policies"] is None:
        raise ValueError(
            f"{folder} is from a version that did not store the whole study. Run its study file."
        )
    code = FolderCode(folder, [job["key"] for job in study["cells"]])
    payoffs = [point["problem"].get("payoff", {}) for point in study["points"]]
    if notice := code.notice([*study["policies"].values(), *payoffs]):
        say(notice)
    require_stored([point["parameters"] for point in study["points"]])
    points = [
        Point(point["values"], code.problem(point), point["parameters"])
        for point in study["points"]
    ]
    specs = {label: code.policy_spec(label, table) for label, table in study["policies"].items()}
    looks = {label: tuple(own) for label, own in study["looks"].items()}
    challengers = {job["policy"] for job in study["cells"] if job["is_challenger"]}
    terms = dict(study["terms"])
    if isinstance(terms["checkpoints"], list):
        terms["checkpoints"] = tuple(terms["checkpoints"])
    cases = {
        point.values.get("case"): point.parameters for point in points if "case" in point.values
    }
    path, file = archive_of(folder, study), folder / store.SOURCE_COPY / "study.toml"
    return Plan(
        **{
            key: study[key]
            for key in ("title", "ranked", "max_wrong", "runs", "tuning_runs", "precision", "seed")
        },
        points=points,
        jobs=jobs_at(points, cases, specs, looks, challengers, terms, study["tuning_runs"]),
        warnings=[],
        terms=terms,
        archive=(path, Archive.read(path)) if path else None,
        policies=study["policies"],
        looks=looks,
        file=file if file.is_file() else None,
    )


def _agree(stored: Runs, played: Runs | None) -> bool:
    if played is None:
        return False
    _, here, there = np.intersect1d(stored.seeds, played.seeds, return_indices=True)
    return len(here) > 0 and all(
        np.array_equal(getattr(stored, name)[here], getattr(played, name)[there])
        for name in ("regret", "messages")
    )


def disagreements(stored: StudyResults, played: StudyResults) -> list[str]:
    """The jobs in which a run has another regret, or another count of messages, than it had."""
    return [
        old.name
        for old, new in zip(stored._jobs, played._jobs, strict=True)
        if old.result and not _agree(old.result, new.result)
    ]
