"""Importing, and the examples."""

import re
import sys
import zlib

import pytest
from helpers import ROOT, python, run

import baselines
import fccma2b_env.policy
from fccma2b_env.engine.version import MODEL_VERSION


def test_importing_and_help_are_light(tmp_path):
    code = """
import sys, fccma2b_env
from fccma2b_env.cli import app
def loaded():
    heavy = {"numba", "pandas", "matplotlib", "networkx", "baselines"}
    print("loaded:", *sorted(heavy & sys.modules.keys()))
app(["--help"], standalone_mode=False)
loaded()
fccma2b_env.parallel_env("routing")
loaded()
"""
    assert python(code, tmp_path).splitlines()[-2:] == ["loaded:", "loaded: numba"]


def test_every_public_name_exists():
    for package in (fccma2b_env, baselines, fccma2b_env.policy):
        assert all(getattr(package, name) is not None for name in package.__all__)


def test_a_module_that_shadows_the_baselines_is_named(tmp_path):
    (tmp_path / "baselines.py").write_text("")
    (tmp_path / "script.py").write_text("import fccma2b_env\nfccma2b_env.evaluate('aae-lcb')")
    message = run(sys.executable, "script.py", cwd=tmp_path).stderr
    assert "'baselines' clashes" in message and str(tmp_path / "baselines.py") in message


def test_the_rules_version_rises_with_any_change_to_the_pinned_runs():
    """If the pinned runs must be recorded again, add a line here and raise MODEL_VERSION."""
    versions = {1: 1844511240, 2: 1844511240}  # 2 corrects the floors under payoffs
    pinned = (ROOT / "tests/stored/release-0.1/plays.json").read_text()
    assert versions[MODEL_VERSION] == zlib.crc32(pinned.encode())


EXAMPLES = [
    path for path in sorted(ROOT.glob("examples/*.py")) if not re.match("train_|rllib_", path.name)
]


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_prints_regrets(tmp_path, path):
    output = python(path.read_text(encoding="utf-8"), tmp_path)
    assert re.search(r"(aae-lcb|regret).*[1-9]", output, re.IGNORECASE) and not re.search(
        r"\bnan\b", output
    )
