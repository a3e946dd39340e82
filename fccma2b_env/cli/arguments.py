"""From the words on the command line to a study."""

import ast
import contextlib
import dataclasses
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_SLOTS
from fccma2b_env.problem.scenarios import SCENARIOS
from fccma2b_env.studies.store import MANIFEST
from fccma2b_env.studies.study import BUILT_IN, STRONG_RIVALS, Study
from fccma2b_env.studies.study_plan import policy_section

_WORDS = {"None": None, "True": True, "False": False}


def _value(key: str, text: str) -> Any:
    """TOML, a Python list or dict, or plain text. `none` drops a setting, except `sharing`."""
    if text.capitalize() in _WORDS and key != "sharing":
        return _WORDS[text.capitalize()]
    # TOML wants a digit on both sides of a point.
    padded = re.sub(r"(?<=\d)\.(?!\d)", ".0", re.sub(r"(?<![\w.])\.(?=\d)", "0.", text))
    for form in (text, f"[{text}]", padded, f"[{padded}]"):
        try:
            return tomllib.loads(f"value = {form}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text) if text.startswith(("{", "[")) else text
    return text


def assignments(flag: str, items: list[str]) -> dict[str, Any]:
    values = {}
    for item in items:
        key, _, text = (part.strip() for part in item.partition("="))
        if not key or not text:
            raise ValueError(f"{flag} takes KEY=VALUE; got {item!r}.")
        values[key] = _value(key, text)
    return values


def point(items: list[str]) -> dict[str, Any]:
    """A case's name is text, whatever it looks like."""
    cases = dict(item.split("=", 1) for item in items if item.startswith("case="))
    return assignments("--at", items) | cases


def labels(items: list[str]) -> dict[str, str]:
    """A name may hold equals signs, and so ends at the last one that is before any formula."""
    pairs = {}
    for item in items:
        before_formula = item.partition("$")[0]
        name = before_formula.rpartition("=")[0]
        if not name:
            raise ValueError(f"--label takes NAME=TEXT; got {item!r}.")
        pairs[name] = item[len(name) + 1 :]
    return pairs


def slots(text: str | None) -> tuple[Any, Any] | None:
    if text is None:
        return None
    first, colon, last = text.partition(":")
    if not colon:
        raise ValueError(f"--slots takes FIRST:LAST, as in 1:500; got {text!r}.")
    return _value("slots", first or "1"), _value("slots", last or str(MAX_SLOTS))


def merges(items: list[str]) -> dict[str, dict[str, str]]:
    by_column: dict[str, dict[str, str]] = {}
    for item in items:
        parts = re.fullmatch(r"(.+?):(.+)=(.+)", item)
        if parts is None:
            raise ValueError(f"--merge takes COL:FROM=TO, as in RXHEP:H=M; got {item!r}.")
        by_column.setdefault(parts[1], {})[parts[2]] = parts[3]
    return by_column


def file_source(
    data: Path | None,
    table: dict[str, Any],
    graph: Path | None,
    ends: dict[str, Any],
    read: list[str],
) -> dict[str, Any]:
    """The `table` or `graph` key of a problem, if the flags name a file."""
    if data and graph:
        raise ValueError("Give --data or --graph, not both.")
    if read and not (data or graph):
        raise ValueError("--read needs --data or --graph.")
    if graph and None in ends.values():
        raise ValueError("--graph needs --source and --target.")
    source = {}
    for key, flag, path, options in (
        ("table", "--data", data, table),
        ("graph", "--graph", graph, ends),
    ):
        given = {name: value for name, value in options.items() if value}
        if path:
            source[key] = {"path": path.absolute()} | given | assignments("--read", read)
        elif given:
            raise ValueError(f"--{next(iter(given)).replace('_', '-')} needs {flag} FILE.")
    return source


def is_result_folder(name: str) -> bool:
    """A built-in name stays one, even beside a folder of that name."""
    return name not in (*BUILT_IN, *SCENARIOS) and Path(name, MANIFEST).is_file()


def chosen_study(
    name: str | None,
    file: Path | None,
    policies: list[str],
    runs: int | None,
    seed: int | None,
    precision: float | None,
) -> Study:
    study = Study(title=file.name) if file and not name else Study.load(name or "quickstart")
    table = policy_section(study.policies)
    if policies and (name is None or (name in SCENARIOS and name not in BUILT_IN)):
        table |= STRONG_RIVALS
    for label in policies:
        table.setdefault(label, _policy_table(label))
    if runs is None and precision is not None and study.precision is None:
        study = dataclasses.replace(study, runs=None)  # a fixed count is no limit for a precision
    given = {"runs": runs, "challenger_runs": runs, "seed": seed, "precision": precision}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    return dataclasses.replace(study, policies=table, **changes)


def _policy_table(text: str, flag: str = "--policy") -> dict[str, Any]:
    use, *parameters = re.split(r",(?=\s*\w+=)", text)
    return {"use": use} | assignments(flag, parameters)


def training_steps(text: str) -> list[int]:
    try:
        steps = [int(step) for step in text.split(",")]
    except ValueError:
        steps = []
    if not steps or steps[0] < 0 or steps != sorted(set(steps)):
        raise ValueError(f"--steps takes rising whole numbers, as in 1000,2000; got {text}.")
    return steps


def policy_template(text: str, n_checkpoints: int) -> Callable[[str, str, int], dict[str, Any]]:
    """From a task, a training seed and a number of steps to the policy's table."""
    if n_checkpoints > 1 and "{step}" not in text:
        raise ValueError(
            f"{text} has no {{step}}, so every point of the curve would play the same network. "
            "Give it in a parameter, as in weights=nets/{task}-{seed}-{step}.npz. Write a number "
            "of steps without commas."
        )
    if "{seed}" not in text:
        raise ValueError(
            f"{text} has no {{seed}}, so every training seed would play the same network. Give it "
            "in a parameter, as in weights=nets/{task}-{seed}.pt."
        )
    return lambda task, seed, step: _policy_table(
        text.replace("{task}", task).replace("{seed}", seed).replace("{step}", str(step)),
        "The method",
    )


def with_only_cases(study: Study, names: list[str]) -> Study:
    chosen = [checks.choice("case", name, study.cases) for name in names]
    cases = {name: study.cases[name] for name in chosen}
    return dataclasses.replace(study, cases=cases) if cases else study


def in_flags(message: str, keywords: Any) -> str:
    """A reader's message, with its keywords spelt as the flags that stand for them."""
    pattern = rf"\b({'|'.join(keywords)})=(True|(?=[\s,.;]|$))"
    return re.sub(pattern, lambda found: "--" + found[1].replace("_", "-"), message)
