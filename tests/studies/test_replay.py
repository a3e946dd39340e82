"""A result folder is played again from itself."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from typer.testing import CliRunner

from baselines import AAELCB
from fccma2b_env import Study, load_results, run_study
from fccma2b_env.cli import app

pytestmark = pytest.mark.slow

CODE = """
import pathlib
pathlib.Path({mark!r}).touch()

class Mine:
    def __init__(self, context, n=1):
        self.context, self.n = context, n

    def act(self, observation):
        from replayed_parts.choice import below
        return below(self.context.rng, self.n)

class Halved:
    def pay(self, world):
        world.regrets[:] /= 2
"""
STUDY = """
runs = 4
tuning_runs = 3
[problem]
n_arms = 3
n_agents = 2
horizon = 30
[cases]
plain = { mine.n = 2 }
halved = { payoff = "replayed:Halved", mine.n = 3 }
[sweep]
delay = [0, 3]
[policies]
mine = { use = "replayed:Mine" }
tuned = { use = "replayed:Mine", tune.n = [1, 3] }
team = { use = ["replayed:Mine", "random"] }
"""


def command(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments)])
    return " ".join(f"{done.output} {done.exception or ''}".split())


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    (parts := tmp_path / "project/replayed_parts").mkdir(parents=True)
    (parts / "__init__.py").touch()
    (parts / "choice.py").write_text("below = lambda rng, n: rng.integers(n)")
    (parts.parent / "replayed.py").write_text(CODE.format(mark=str(tmp_path / "executed")))
    (parts.parent / "study.toml").write_text(STUDY)
    return parts.parent


def test_a_strangers_folder_plays_again_only_on_trust(project):
    command("run", project / "study.toml", "--out=first", "--workers=1", "--keep-source")
    shutil.rmtree(project)
    Path("first").rename("moved")
    Path("executed").unlink()
    assert Path("moved/copied-source/study.toml").read_text() == STUDY
    assert load_results("moved").study["tuning_runs"] == 3
    assert "Wrote" in command("report", "moved")
    assert "--trust" in command("run", "moved", "--out=second", "--workers=1")
    assert "--trust" in command("trace", "moved", "--policy=mine")
    assert not Path("executed").exists()

    assert "The results agree" in command("run", "moved", "--out=second", "--workers=1", "--trust")
    assert Path("executed").exists()
    assert Path("second/summary.csv").read_text() == Path("moved/summary.csv").read_text()
    assert "Wrote" in command("trace", "moved", "--policy=mine", "--trust")

    Path("moved/copied-source/replayed_parts/choice.py").write_text("below = lambda rng, n: 0")
    assert "results differ" in command("run", "moved", "--out=third", "--workers=1", "--trust")
    assert "another folder" in command("run", "moved")
    assert "cannot be changed" in command("run", "moved", "--out=fourth", "--runs=2")


def test_the_users_own_files_need_no_trust_until_one_changes(project, monkeypatch):
    command("run", project / "study.toml", "--out=first", "--workers=1")
    assert "The results agree" in command("run", "first", "--out=second", "--workers=1")
    moved = project.rename(project.with_name("elsewhere"))
    monkeypatch.chdir(moved)
    assert "Wrote" in command("trace", "../first", "--policy=mine")
    (moved / "replayed_parts/choice.py").write_text("below = lambda rng, n: rng.integers(n) + 0")
    assert "--trust" in command("trace", "../first", "--policy=mine")
    assert "Wrote" in command("trace", "../first", "--policy=mine", "--trust")


def edit_manifest(folder, old, new):
    manifest = Path(folder, "study.json")
    assert old in manifest.read_text()
    manifest.write_text(manifest.read_text().replace(old, new))


@pytest.mark.parametrize("name", ["pathlib:Path", "replayed:pathlib.Path"])
def test_a_folder_cannot_name_a_librarys_code(project, name):
    command("run", project / "study.toml", "--out=first", "--workers=1")
    edit_manifest("first", "replayed:Mine", name)
    assert "--trust" in command("trace", "first", "--policy=mine", "--at=case=plain")


def test_a_folder_cannot_vouch_for_its_own_files(project, monkeypatch):
    command("run", project / "study.toml", "--out=first", "--workers=1", "--keep-source")
    shutil.rmtree(project)
    Path("executed").unlink()
    edit_manifest("first", "../project/", "copied-source/")
    monkeypatch.chdir("first/copied-source")
    assert "--trust" in command("trace", "..", "--policy=mine")
    assert not (project.parent / "executed").exists()


@pytest.mark.parametrize("keep_source", [False, True])
def test_a_folder_holds_no_file_that_its_policies_do_not_need(project, keep_source):
    (project / "lab_settings.py").write_text("KEY = 'made-up-key'")
    (project / "go.py").write_text(
        "import lab_settings, replayed, fccma2b_env as f\nPASSWORD = 'made-up-key'\n"
        "problem = {'horizon': 9}\n"
        f"study = f.Study(problem=problem, policies=[replayed.Mine], keep_source={keep_source})\n"
        "f.run_study(study, 'first', workers=1)"
    )
    subprocess.run([sys.executable, project / "go.py"], check=True)
    files = [path for path in Path("first").rglob("*") if path.is_file()]
    assert not any(b"made-up-key" in path.read_bytes() for path in files)
    needed = {"replayed.py", "__init__.py", "choice.py"} if keep_source else set()
    assert {path.name for path in files if path.suffix == ".py"} == needed


def test_objects_and_large_arrays_play_again(project):
    policies = {"team": [AAELCB(0.1), "random"], "tuned": {"use": AAELCB(), "tune": {"alpha": [1]}}}
    problem = {"scenario": "shifting-rewards", "n_agents": 2}
    run_study(Study(problem=problem, policies=policies, runs=2, checkpoints=[5]), "first")
    assert "The results agree" in command("run", "first", "--out=second", "--workers=1")


def test_a_scripts_policy_plays_again_if_the_script_can_be_imported(project):
    script = (
        "import fccma2b_env as f\nclass P:\n def __init__(s, c): pass\n act = lambda s, o: 0\n"
        "if __name__ == '__main__':\n"
        " study = f.Study(problem={'horizon': 9}, policies=[P], runs=2, keep_source=True)\n"
        " f.run_study(study, 'first', workers=1)\n"
    )
    Path("script.py").write_text(script)
    subprocess.run([sys.executable, "script.py"], check=True)
    assert "The results agree" in command("run", "first", "--out=own", "--workers=1")
    Path("script.py").unlink()
    assert "The results agree" in command("run", "first", "--out=second", "--workers=1", "--trust")
    unguarded = script.replace("__name__ == '__main__'", "True")
    Path("first/copied-source/__script__.py").write_text(unguarded)
    assert "would run its study" in command("run", "first", "--out=third", "--trust")


STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("name", ["format-1", "release-0.2/results"])
def test_an_older_folder_says_that_it_lacks_its_study(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "old")
    assert "did not store the whole study" in command("run", folder, "--out", tmp_path / "out")


@pytest.mark.parametrize("name", ["results", "archived"])
def test_a_folder_of_0_3_plays_its_copied_source_on_trust(project, name):
    shutil.copytree(STORED / "release-0.3" / name, "old")
    assert "--trust" in command("run", "old", "--out=again", "--workers=1")
    assert "The results agree" in command("run", "old", "--out=again", "--workers=1", "--trust")


DECORATOR = """
import functools
def logged(method):
    @functools.wraps(method)
    def wrapper(*arguments):
        return method(*arguments)
    return wrapper
"""
DECORATED = """
from logging_tools import logged
class Mine:
    def __init__(self, context): pass
    @logged
    def act(self, observation): return {}
"""


def test_a_decorator_from_another_file_hides_no_edit(project):
    Path("logging_tools.py").write_text(DECORATOR)
    Path("decorated.py").write_text(DECORATED.format(0))
    run_study(Study(problem={"horizon": 9}, policies=["decorated:Mine"], runs=2), "first")
    assert "Wrote" in command("trace", "first", "--policy=decorated:Mine")
    Path("decorated.py").write_text(DECORATED.format("0 + 0"))
    assert "--trust" in command("trace", "first", "--policy=decorated:Mine")


def test_a_module_that_only_holds_an_object_is_recorded(project):
    Path("field.py").write_text("from baselines import AAELCB\nbold = AAELCB(alpha=0.1)")
    study = Study(problem={"horizon": 9}, policies=["field:bold"], runs=2, keep_source=True)
    run_study(study, "first")
    assert Path("first/copied-source/field.py").exists()
    assert "The results agree" in command("run", "first", "--out=second", "--workers=1")


def test_a_policy_without_stored_runs_is_not_said_to_agree(project):
    Path("needy.py").write_text(
        "class P:\n __init__ = lambda s, c: open('weights').close()\n act = lambda s, o: 0"
    )
    with pytest.raises(RuntimeError, match="weights"):
        run_study(Study(problem={"horizon": 9}, policies=["needy:P", "random"], runs=2), "first")
    Path("weights").touch()
    said = command("run", "first", "--out=second", "--workers=1")
    assert "no run of needy:P" in said
    assert "The results agree" not in said
