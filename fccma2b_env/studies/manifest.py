"""What `study.json` says of a plan."""

import platform
from importlib import metadata
from typing import Any

from fccma2b_env.engine.spec import OWN
from fccma2b_env.evaluation.guards import are_built_in
from fccma2b_env.policy.declarations import (
    declarations_of,
    distinct,
    episode_spec_of,
    has_oracle,
    name_of,
)
from fccma2b_env.policy.parameters import parameters_text
from fccma2b_env.problem.json_form import as_json
from fccma2b_env.problem.locked_runs import locked_share
from fccma2b_env.studies.folder_code import CodeFile
from fccma2b_env.studies.jobs import Job
from fccma2b_env.studies.study_plan import StudyPlan


def manifest_of(plan: StudyPlan, seeds: list[int], code: dict[str, CodeFile]) -> dict[str, Any]:
    packages = {name: metadata.version(name) for name in ("fccma2b_env", "numpy", "numba")}
    points = [
        {
            "values": point.values,
            "problem": as_json(point.problem.as_data, {}),
            "parameters": point.parameters,
            "description": point.problem.describe(),
            "agent_labels": point.problem.agent_labels,
            "locked_share": locked_share(point.problem),
        }
        for point in plan.points
    ]
    return {
        "title": plan.title,
        "ranked": plan.ranked,
        "max_wrong": plan.max_wrong,
        "runs": plan.runs,
        "tuning_runs": plan.tuning_runs,
        "precision": plan.precision,
        "archive": plan.archive_copy,
        "seed": plan.seed,
        "versions": packages | {"python": platform.python_version()},
        "terms": plan.terms,
        "policies": plan.policies,
        "looks": plan.looks,
        "code": code,
        "points": points,
        "cells": [*map(_described, plan.jobs)],
        "seeds": seeds,
    }


def _described(job: Job) -> dict[str, Any]:
    policies = job.run_spec.policies
    members = distinct(policies)
    protocols = (
        comm_spec.action_mode
        if comm_spec.protocol == OWN and comm_spec.action_mode != "arm"
        else comm_spec.protocol
        for problem in job.run_spec.problem.alternatives
        for comm_spec in dict.fromkeys(episode_spec_of(problem, policies).comm_specs)
    )
    return {
        "policy": job.label,
        "point": job.point,
        "key": job.key,
        "uses": list(dict.fromkeys(map(name_of, members))),
        "parameters": job.parameters,
        "parameters_text": parameters_text(members),
        "recipes": job.recipes,
        "is_oracle": has_oracle(members),
        "protocols": list(dict.fromkeys(protocols)),
        "knows": sorted({name for policy in members for name in declarations_of(policy).knows}),
        "metrics": job.run_spec.directions,
        "unsuited": job.unsuited,
        "is_challenger": job.is_challenger,
        "is_built_in": are_built_in(members),
        "trials": job.trials,
        "looks": job.looks,
        "runs": job.looks[-1],  # until it stops sooner
    }
