"""Reading the sections of a study, so that a mistake says where it stands."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from fccma2b_env.policy.declarations import name_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.studies.axes import PolicySpecs, flattened, targets
from fccma2b_env.studies.policy_specs import new_policy_spec
from fccma2b_env.studies.sources import PROBLEM_KEYS
from fccma2b_env.studies.study import Study

_TOP_KEYS = {each.name for each in fields(Study)} - {"problem", "folder", "file"}


@contextlib.contextmanager
def mistakes_at(place: str) -> Iterator[None]:
    """Say where in the study a mistake stands."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not place:
            raise
        raise ValueError(f"{place}: {error}") from error


def section_of(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} must be a table of keys and values; got {checks.shown(value)}.")
    return {str(key): item for key, item in value.items()}


def _problem_table(place: str, problem: Any) -> dict[str, Any]:
    return (
        {"scenario": problem} if isinstance(problem, str | Problem) else section_of(place, problem)
    )


def problem_section(place: str, problem: Any) -> dict[str, Any]:
    section = _problem_table(place, problem)
    if unknown := section.keys() - PROBLEM_KEYS:
        key = unknown.pop()
        hint = " Put it above the first table." if key in _TOP_KEYS else ""
        raise ValueError(f"{place}: {checks.unknown('setting', key, PROBLEM_KEYS)}{hint}")
    return section


def policy_section(policies: Any) -> dict[str, Any]:
    if not checks.is_listing(policies):
        return section_of("[policies]", policies)
    section = {
        policy if isinstance(policy, str) else name_of(policy): policy for policy in policies
    }
    if len(section) < len(policies):
        raise ValueError("Two policies in the list share a name. Give a mapping of labels instead.")
    return section


def policy_specs_of(study: Study) -> PolicySpecs:
    policy_specs = {}
    for label, given in policy_section(study.policies).items():
        with mistakes_at(f"Policy {label}"):
            policy_specs[label] = new_policy_spec(label, given, [Path(), Path(study.folder)])
    if not policy_specs:
        raise ValueError("[policies] is empty.")
    return policy_specs


def cases_of(study: Study, policy_specs: PolicySpecs) -> dict[str, dict[str, Any]]:
    cases = {}
    for name, case in section_of("[cases]", study.cases).items():
        cases[name] = flattened(_problem_table(f"[cases.{name}]", case), policy_specs)
        with mistakes_at(f"[cases.{name}]"):
            for key in cases[name]:
                targets(key, policy_specs)
    return cases
