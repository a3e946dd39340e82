"""After any change to what a user's policy depends on, a result is right or is refused."""

import functools
import multiprocessing
import os
import shutil
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import COMMAND, ROOT, Peeking, dask_client, run
from numba.extending import overload, register_jitable

from fccma2b_env import Problem, Study, compiled_policy, evaluate, load_results, run_study
from fccma2b_env.evaluation.guards import NotRepeating
from fccma2b_env.evaluation.user_files import baselines_digest, users_modules
from fccma2b_env.problem.seeds import run_seeds

# Always pulling arm i has a regret of 10·i.
PROBLEM = Problem(means=[1, 0.5, 0], n_agents=2, horizon=10)
POLICIES = """
import os, numba, numpy as np, pandas as pd, threading
from fccma2b_env import compiled_policy
ARM, VARIABLE = 0, "ARM"
FRAME = pd.DataFrame({"text": ["a", "b"], "arm": [0, 0]})

class Plain:
    limit: int = 3
    def __init__(self, context): self.loaded = int(np.loadtxt("arm.txt"))
class LoadsInInit(Plain):
    def act(self, observation): return self.loaded
class ReadsVariable(Plain):
    def act(self, observation): return int(os.environ[VARIABLE])
class ImportsLate(Plain):
    def act(self, observation):
        from late import settings
        return settings.ARM
class ReadsFrame(Plain):
    def act(self, observation): return FRAME.arm[0]

@numba.njit("int64()")
def pick(): return ARM
@compiled_policy
class Rule:
    def choose(self, view): return pick()
"""
NAMES = ["LoadsInInit", "ReadsVariable", "ImportsLate", "ReadsFrame", "Rule"]


def arm_of(result):
    (regret,) = set(result.regret)
    return regret / 10


@pytest.fixture
def set_arm(tmp_path, monkeypatch):
    """Imports `mine`, and gives a function that changes all that its policies depend on."""
    (tmp_path / "mine.py").write_text(POLICIES)
    (tmp_path / "late").mkdir()
    (tmp_path / "late/__init__.py").touch()
    (tmp_path / "late/settings.py").write_text("ARM = 0")
    monkeypatch.syspath_prepend(tmp_path)
    import mine
    from late import settings

    def change(arm):
        (tmp_path / str(arm)).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / str(arm))
        np.savetxt("arm.txt", [arm])
        monkeypatch.setenv("ARM", str(arm))
        mine.ARM = settings.ARM = mine.FRAME.loc[0, "arm"] = arm
        return Study(problem=PROBLEM, policies=[getattr(mine, name) for name in NAMES], runs=4)

    yield change
    for name in ("mine", "late", "late.settings"):
        sys.modules.pop(name, None)


def test_a_resume_reuses_runs_only_while_the_policy_plays_them(tmp_path, set_arm, played):
    for arm, computed in ((0, 20), (0, 0), (1, 20), (1, 0), (0, 0)):
        results, count = played(set_arm(arm), tmp_path / "out", resume=True)
        assert count == computed and {arm_of(results.result(name)) for name in NAMES} == {arm}


@pytest.mark.slow
def test_workers_start_from_the_callers_state(tmp_path, set_arm):
    for arm in (1, 2):
        results = run_study(set_arm(arm), tmp_path / "out", workers=2)
        assert {arm_of(results.result(name)) for name in NAMES} == {arm}


@pytest.mark.slow
def test_dasks_workers_get_the_callers_code_or_are_found_out(tmp_path, set_arm):
    set_arm(0)
    with dask_client() as client:
        for arm in (1, 2):
            study = set_arm(arm)
            in_code = Study(**vars(study) | {"policies": study.policies[2:]})
            results = run_study(in_code, tmp_path / "out", client=client)
            assert {arm_of(results.result(name)) for name in NAMES[2:]} == {arm}
        with pytest.raises(RuntimeError, match="plays another run in a worker"):
            run_study(study, tmp_path / "out", client=client)


def test_an_edit_that_one_replay_would_miss_is_recomputed(tmp_path, played, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "careful.py").write_text(
        "class P:\n def __init__(self, context): pass\n"
        " def act(self, observation):\n  import rare\n  return rare.pick(observation['slot'])"
    )
    study = Study(problem=PROBLEM, policies={"p": "careful:P"}, runs=3, folder=tmp_path)
    for text, computed in (("99", 3), ("99  # a comment", 0), ("98", 3)):
        (tmp_path / "rare.py").write_text(
            f"pick = lambda slot: int(slot[0] > 0) if 0 else 0 * {text}"
        )
        assert played(study, tmp_path / "out", resume=True)[1] == computed


@pytest.mark.slow
def test_a_module_that_only_a_worker_loads_is_not_stale(tmp_path):
    (tmp_path / "careful.py").write_text(
        "class P:\n is_oracle = True\n"
        " def __init__(self, context): self.seed = context.instance.seed\n"
        " def act(self, observation):\n"
        f"  return __import__('rare').ARM if self.seed == {run_seeds(0, 4)[3]} else 0"
    )
    policies = {"p": "careful:P"}
    study = Study(problem=PROBLEM, policies=policies, runs=4, folder=tmp_path)
    for arm in (1, 2):
        (tmp_path / "rare.py").write_text(f"ARM = {arm}" + " " * arm)
        assert run_study(study, tmp_path / "out", workers=2).result("p").regret[3] == 10 * arm


class ReadsWeights:
    """One run alone feels the file, and it is neither the worst, the best nor the middle one."""

    is_oracle = True

    def __init__(self, context):
        rank = run_seeds(0, 9).tolist().index(context.instance.seed)
        self.slips = {0: 9, 1: int(Path("weights.txt").read_text()), 2: 0}.get(rank, 1)

    def act(self, observation):
        return int(observation["slot"][0] <= self.slips)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := Path("weights.txt")).write_text("3")
    return path


def test_the_users_runs_are_reused_only_on_request(weights, played):
    out = Path("out")
    study = Study(problem=PROBLEM, policies=[ReadsWeights, "random"], runs=9)
    assert played(study, out)[1] == 18
    assert played(study, out, resume=True)[1] == 0
    weights.write_text("5")
    with pytest.warns(UserWarning, match="--resume"):
        results, count = played(study, out)
    assert (count, results.result("ReadsWeights").regret[1]) == (9, 5)
    assert load_results("out/history/1").result("ReadsWeights").regret[1] == 3
    results, count = played(study, out, resume=True)
    assert (count, results.result("ReadsWeights").regret[1]) == (0, 5)


class StopsOnRequest:
    is_oracle = True

    def __init__(self, context, arm=0):
        if Path("stop").exists():
            raise KeyboardInterrupt

    def act(self, observation):
        return 0


@pytest.mark.filterwarnings("ignore")
def test_resuming_a_stopped_study_brings_back_no_run_from_before_it(weights, played):
    policies = {"tuned": {"use": StopsOnRequest, "tune": {"arm": [0, 1]}}, "mine": ReadsWeights}
    study = Study(problem=PROBLEM, policies=policies, runs=9, tuning_runs=2)
    played(study, Path("out"))
    weights.write_text("5")
    Path("stop").touch()
    with pytest.raises(KeyboardInterrupt):  # while it tunes, before any job is scored
        played(study, Path("out"))
    Path("stop").unlink()
    assert played(study, Path("out"), resume=True)[0].result("mine").regret[1] == 5


def test_a_users_payoff_counts_as_their_code(tmp_path, played):
    study = Study(problem=PROBLEM.replace(payoff=Peeking), policies=["random"], runs=3)
    assert [played(study, tmp_path, resume=True)[1] for _ in range(2)] == [3, 0]
    with pytest.warns(UserWarning, match="--resume"):
        assert played(study, tmp_path)[1] == 3


class Rare:
    is_oracle = True

    def __init__(self, context):
        self.arm = int(os.environ["ARM"]) * (context.instance.seed == run_seeds(0, 9)[7])

    def act(self, observation):
        return self.arm


def test_a_change_that_only_the_worst_run_shows_is_found(tmp_path, played, monkeypatch):
    for arm in (2, 1):
        monkeypatch.setenv("ARM", str(arm))
        results, count = played(
            Study(problem=PROBLEM, policies=[Rare], runs=9), tmp_path, resume=True
        )
        assert (count, results.result("Rare").regret.sum()) == (9, 10 * arm)


@pytest.mark.slow
def test_an_edit_to_the_code_costs_the_baselines_runs_and_a_comment_does_not(tmp_path):
    for package in ("fccma2b_env", "baselines"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.runs"))
    script = (
        "import fccma2b_env as f\n"
        "study = f.Study(problem={'horizon': 5}, policies=['gosine-blocking'], runs=1)\n"
        "print(f.run_study(study, workers=1).study['cells'][0]['key'])"
    )

    def key_after(name, text):
        (file,) = tmp_path.rglob(name)
        file.write_text(file.read_text() + text)
        done = run(sys.executable, "-c", script, cwd=tmp_path, NUMBA_DISABLE_JIT="1")
        assert done.returncode == 0, done.stderr
        return done.stdout

    first = key_after("episode.py", "")
    assert key_after("episode.py", "# A comment.\n") == first
    assert key_after("picture.py", "EDITED = True\n") == first
    second = key_after("episode.py", "EDITED = True\n")
    assert len({first, second, key_after("_teams.py", "EDITED = True\n")}) == 3


def test_a_baselines_stored_runs_are_played_again_too(tmp_path, played):
    study = Study(problem=PROBLEM, policies=["random"], runs=3)
    before = played(study, tmp_path)[0].result("random").regret
    (path,) = tmp_path.glob("runs/*/*.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    np.savez(path, **arrays | {"regret": np.where(before == before.max(), 99, before)})
    results, count = played(study, tmp_path)
    assert count == 3 and (results.result("random").regret == before).all()


@pytest.mark.slow
def test_a_worker_with_other_baselines_is_refused(tmp_path, monkeypatch):
    other = shutil.copytree(ROOT / "baselines", tmp_path / "baselines")
    (edited,) = other.rglob("uniform.py")
    edited.write_text(edited.read_text() + "EDITED = True")
    baselines_digest()  # this process has ours, and its workers will find the copy
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match="other code in its baselines package"):
        evaluate("random", PROBLEM, workers=2)


class Unseeded:
    def __init__(self, context):
        self.rng = np.random.default_rng()

    def act(self, observation):
        return self.rng.integers(3)


@pytest.mark.slow
def test_a_policy_that_does_not_repeat_itself_is_told_so(tmp_path, played):
    study = Study(problem=PROBLEM.replace(horizon=99), policies=[Unseeded], runs=2)
    played(study, tmp_path)
    with pytest.warns(NotRepeating, match="Unseeded does not repeat itself"):
        assert played(study, tmp_path, resume=True)[1] == 2
    with pytest.warns(NotRepeating):
        evaluate(Unseeded, study.problem, runs=2, workers=2)


def fixed_on(arm):
    class Fixed:
        def __init__(self, context, weights=()):
            pass

        def act(self, observation):
            return arm

    return Fixed


def test_policies_that_look_alike_are_kept_apart(tmp_path, played):
    policies = {str(arm): functools.partial(fixed_on(arm), weights={"a", "b"}) for arm in range(3)}
    for computed in (6, 0):
        results, count = played(
            Study(problem=PROBLEM, policies=policies, runs=2), tmp_path, resume=True
        )
        assert count == computed and [arm_of(results.result(n)) for n in policies] == [0, 1, 2]


def rule_calling(helper):
    @compiled_policy
    class Rule:
        def choose(self, view):
            return int(helper(view.means))

    return Rule


def arm_played(helper):
    return arm_of(evaluate(rule_calling(helper), PROBLEM, runs=1))


@pytest.mark.slow
def test_a_rule_follows_its_helpers_signature_closure_overload_and_arrays():
    def constant(value, returns):
        means = numba.types.Array(numba.f8, 1, "C", readonly=True)
        inner = numba.njit(returns(means))(lambda means: value)
        return numba.njit(lambda means: 2 * inner(means))

    helpers = [constant(0.6, numba.i8), constant(0.6, numba.f8), constant(1.0, numba.f8)]
    assert [arm_played(helper) for helper in helpers] == [0, 1, 2]

    column, settings = np.zeros((3, 2), int)[:, 0], types.ModuleType("settings")
    reader = register_jitable(lambda means: column[0])

    def stub(means):
        raise NotImplementedError

    overload(stub)(lambda means: lambda means: settings.ARM)
    for arm in (1, 2, 1):
        column[0] = settings.ARM = arm
        assert arm_played(reader) == arm_played(stub) == arm


@pytest.mark.parametrize("compile_helper", [numba.njit, register_jitable])
def test_a_rules_helpers_are_bounds_checked(compile_helper):
    with pytest.raises(IndexError):
        arm_played(compile_helper(lambda means: means[10**10]))


def test_libraries_are_told_from_the_users_code_wherever_they_are(tmp_path, monkeypatch):
    (tmp_path / "target/far-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "project/near.egg-info").mkdir(parents=True)
    for name, path in (("far", "target/far/__init__.py"), ("near.part", "project/near/part.py")):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        sys.modules[name].__file__ = str(tmp_path / path)
    names = users_modules().keys()
    assert {"near.part", "helpers"} <= names
    assert not {"far", "numpy", "json", "baselines", "fccma2b_env"} & names


def evaluate_in_workers():
    evaluate("random", PROBLEM, workers=2)


@pytest.mark.slow
def test_a_process_that_used_workers_can_end():
    process = multiprocessing.get_context("spawn").Process(target=evaluate_in_workers)
    process.start()
    process.join(50)  # idle workers of a reusable pool would hold it for 60 s or more
    process.kill()
    assert process.exitcode == 0


@pytest.mark.slow
def test_an_unchanged_study_resumes_in_a_new_process(tmp_path, set_arm):
    set_arm(0)
    policies = [part for name in NAMES for part in ("--policy", f"mine:{name}")]
    command = (
        COMMAND,
        "run",
        "--set",
        "horizon=20",
        "--runs",
        "2",
        "--workers",
        "2",
        "--resume",
        *policies,
    )
    for hash_seed in "12":
        done = run(*command, cwd=os.curdir, PYTHONPATH=str(tmp_path), PYTHONHASHSEED=hash_seed)
        assert done.returncode == 0, done.stderr
    assert "Reusing" in done.stdout
    assert not Path("results/quickstart/history").exists()
