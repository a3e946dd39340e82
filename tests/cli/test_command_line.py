"""The `fccma2b` command, run as a user runs it."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import COMMAND, run

from fccma2b_env import cli, evaluate
from fccma2b_env.cli.arguments import assignments

SHORT = ("--set", "horizon=300", "--runs", "4")
MINE = """
import time
import helper

class Greedy:
    def __init__(self, context, epsilon=0.1, nap=0):
        self.context, self.epsilon = context, epsilon
        time.sleep(nap)

    def act(self, observation):
        if self.context.rng.random() < self.epsilon:
            return self.context.rng.integers(self.context.n_arms)
        return helper.pick(observation["means"])
"""
# Each run of the plain Python policy is a batch of its own, and takes a moment.
SLOW_STUDY = """
runs = 10
[problem]
n_arms = 4
n_agents = 30
periods = 100
horizon = 400
[policies]
aae-lcb = {}
mine = { use = "mine:Greedy", nap = 0.01 }
"""


def fccma2b(*arguments, cwd):
    done = run(COMMAND, *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_users_files(folder):
    (folder / "mine.py").write_text(MINE)
    (folder / "helper.py").write_text("def pick(means):\n    return means.argmax()\n")
    (folder / "slow.toml").write_text(SLOW_STUDY)
    return folder


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = write_users_files(tmp_path_factory.mktemp("unbroken"))
    fccma2b("run", "slow.toml", "--workers", "1", "--out", "out", cwd=folder)
    return (folder / "out/summary.csv").read_bytes()


def start(folder, *arguments):
    command = [COMMAND, "run", "slow.toml", "--out", "out", *arguments]
    return subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts its background jobs, and so their children, deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def saved(folder):
    return len(list(folder.glob("out/runs/*/*.npz")))


@pytest.mark.slow
def test_the_main_job(tmp_path):
    output = fccma2b("run", cwd=tmp_path)
    summary = pd.read_csv(tmp_path / "results/quickstart/summary.csv", index_col="policy")
    assert summary.regret_mean.sort_values().index.tolist() == [
        "aae-lcb",
        "aae-aae",
        "co-ucb",
        "random",
    ]
    expected = evaluate("aae-lcb", n_arms=20, periods=[1] * 5 + [20] * 5, runs=150).regret.mean()
    assert (
        summary.regret_mean["aae-lcb"] == pytest.approx(expected) and f"{expected:,.0f}" in output
    )
    assert "safe 95% interval" in output and "Warning" not in output
    assert "aae-lcb beats aae-aae, co-ucb and random." in output
    assert (tmp_path / "results/quickstart/regret.png").read_bytes().startswith(b"\x89PNG")
    assert "compiling" not in fccma2b("run", *SHORT, "--out", "again", cwd=tmp_path)
    assert "index.html" in fccma2b("report", "again", cwd=tmp_path)


def test_list(tmp_path):
    output = fccma2b("list", cwd=tmp_path)
    assert all(name in output for name in ("aae-lcb", "alpha=3.0", "clinical-trial", "leaderboard"))


@pytest.mark.slow
def test_a_users_policy_beside_their_own_baselines_module(tmp_path):
    write_users_files(tmp_path)
    (tmp_path / "baselines.py").write_text(MINE + "ARM = 3\n")
    (tmp_path / "other.py").write_text(
        "import baselines\nclass P(baselines.Greedy):\n    act = lambda s, o: baselines.ARM\n"
    )
    policies = (
        "--policy",
        "mine:Greedy,epsilon=0.3",
        "--policy",
        "baselines:Greedy,epsilon=.3",
        "--policy",
        "other:P",
    )
    for workers in "12":
        fccma2b(
            "run",
            "quickstart",
            *SHORT,
            *policies,
            "--workers",
            workers,
            "--out",
            workers,
            cwd=tmp_path,
        )
    regret = pd.read_csv(tmp_path / "2/summary.csv").regret_mean
    assert regret.iloc[-3] == regret.iloc[-2] != regret.iloc[-1]
    assert (tmp_path / "1/summary.csv").read_bytes() == (tmp_path / "2/summary.csv").read_bytes()


@pytest.mark.slow
def test_an_edit_to_a_helper_is_recomputed(tmp_path):
    write_users_files(tmp_path)
    arguments = ("run", "quickstart", *SHORT, "--policy", "mine:Greedy", "--out", "out")
    fccma2b(*arguments, cwd=tmp_path)
    again = fccma2b(*arguments, cwd=tmp_path)
    assert "Reusing 16 of 20" in again
    assert again.count("--resume") == 1
    arguments += ("--resume",)
    assert "Reusing 20 of 20" in fccma2b(*arguments, cwd=tmp_path)
    (tmp_path / "helper.py").write_text("def pick(means):\n    return means.argmin()\n")
    assert "Reusing 16 of 20" in fccma2b(*arguments, cwd=tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.slow
def test_a_study_that_is_killed_and_interrupted_resumes(tmp_path, unbroken):
    write_users_files(tmp_path)
    for files, workers in ((0, "1"), (2, "2"), (4, "1")):
        process = start(tmp_path, "--workers", workers, "--resume")
        wait_until(lambda files=files: (tmp_path / "out").exists() and saved(tmp_path) >= files)
        children = psutil.Process(process.pid).children()
        process.kill()
        process.communicate()  # returns only when the workers, which share its pipe, have left too
        assert workers == "1" or children

    before = saved(tmp_path)
    process = start(tmp_path, "--workers", "2")
    wait_until(lambda: saved(tmp_path) > before + 3)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode == 130 and "Stopped" in output and "Traceback" not in output
    assert 1 <= pd.read_csv(tmp_path / "out/summary.csv").runs[1] < 10

    command, *words = shlex.split(output.splitlines()[-1])
    assert (command, words[-1]) == ("fccma2b", "--resume")
    assert "Reusing" in fccma2b(*words, cwd=tmp_path)
    assert (tmp_path / "out/summary.csv").read_bytes() == unbroken


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("workers", "12")
def test_progress_and_ctrl_c_inside_one_endless_episode(tmp_path, workers):
    (tmp_path / "slow.toml").write_text(
        "runs = 2\npolicies = ['aae-lcb']\n[problem]\nhorizon = 300_000_000"
    )
    process = start(tmp_path, "--workers", workers)
    assert any("%  0 of 2 runs" in line and " 0.0%" not in line for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0] and process.returncode == 130
    assert pd.read_csv(tmp_path / "out/summary.csv").runs[0] == 0


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(tmp_path, unbroken):
    distributed = pytest.importorskip("distributed")
    write_users_files(tmp_path)  # which the workers cannot import
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "processes": True,
        "threads_per_worker": 1,
    }
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        process = start(tmp_path, "--scheduler", cluster.scheduler_address)
        wait_until(lambda: saved(tmp_path) >= 3)
        psutil.Process(cluster.workers[0].pid).kill()
        assert process.poll() is None
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert (tmp_path / "out/summary.csv").read_bytes() == unbroken


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --set dealy=3", "Did you mean 'delay'"),
        ("run --set means=[0.5,nan]", "means[1]"),
        ("run --set horizon", "KEY=VALUE"),
        (
            "run --set n_agents=100000 --set periods=1 --set n_arms=1000000 --set delay=1",
            "TB of memory",
        ),
        ("run --policy aae-lcb,alpha=-1", "alpha must be above 0"),
        ("run --policy broken:Missing", "Importing broken failed. SyntaxError"),
        ("run --policy json:lods", "Did you mean 'loads'"),
        ("run --runs 0", "runs must be"),
        ("run leaderbord", "Did you mean 'leaderboard'"),
        ("run missing.toml", "no study file"),
        ("run --arm x", "--arm needs --data"),
        ("run --data missing.csv --arm a --outcome y", "missing.csv"),
        ("run --data log.csv --arm a --outcome z", "'y'"),
        ("run --out log.csv", "is a file"),
        ("report .", "not a result folder"),
    ],
)
def test_mistakes_get_one_message(tmp_path, monkeypatch, arguments, message):
    (tmp_path / "broken.py").write_text("def (")
    (tmp_path / "log.csv").write_text("a,y\nA,1\nB,0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", ["fccma2b", *arguments.split()])
    with pytest.raises(SystemExit) as ending:
        cli.main()
    assert str(ending.value.code).startswith("Error: ") and message in ending.value.code
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.", 1.0),
        ("-.5", -0.5),
        (".5", 0.5),
        ("[.5,1.]", [0.5, 1.0]),
        ("1.e3", 1e3),
        ("v1.", "v1."),
    ],
)
def test_numbers_as_people_type_them(text, value):
    assert repr(assignments("--set", [f"eps={text}"])) == repr({"eps": value})


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("module", ["gymnasium", "typer", "numba"])
def test_ctrl_c_while_the_command_loads_prints_no_traceback(tmp_path, module):
    (tmp_path / "sitecustomize.py").write_text(f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "{module}":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
""")
    done = run(COMMAND, "run", cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.slow
def test_a_policy_that_raises_gives_a_failing_status_without_a_traceback(tmp_path):
    write_users_files(tmp_path)
    (tmp_path / "helper.py").write_text("def pick(means):\n    return {}['oops']\n")
    words = ["run", "quickstart", *SHORT, "--policy", "mine:Greedy", "--out", "out"]
    done = run(COMMAND, *words, cwd=tmp_path)
    assert done.stderr.splitlines()[-1] == " ".join(["fccma2b", *words, "--resume"])
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "mine:Greedy raised with seed" in done.stderr and "in slot 1: KeyError" in done.stderr
    assert pd.read_csv(tmp_path / "out/summary.csv").runs.tolist() == [4, 4, 4, 4, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_memory_cap_is_heeded(tmp_path):
    request = "run --set periods=1 --set n_agents=5000 --set n_arms=10000 --set delay=1"
    done = run("sh", "-c", f"ulimit -v 3000000; {COMMAND} {request}", cwd=tmp_path)
    assert done.returncode == 1 and "GB of memory" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(
    "FCCMA2B_DATA" not in os.environ, reason="FCCMA2B_DATA names no folder of real data"
)
@pytest.mark.parametrize(
    ("arguments", "facts"),
    [
        (
            "--data clicks/obd_random_men.csv --arm item_id --outcome click",
            ["34 arms", "Best arm: 0 (", "No policy beats the random floor"],
        ),
        (
            "--data clicks/obd_random_women.csv --arm item_id --outcome click",
            ["46 arms", "Best arm: 3 ("],
        ),
        (
            "--data trials/ist_trimmed.csv --arm RXASP --arm RXHEP --outcome ID14 "
            "--minimize --merge RXHEP:H=M --agent HOSPNUM",
            ["6 arms, 466 agents", "(mean 0.9202)"],
        ),
        (
            "--data crowd/bluebirds_long.csv --arm worker --answer answer --gold gold",
            ["Best arm: 1730 (mean 0.8889)"],
        ),
        (
            "--graph topology/zoo_Abilene.graphml --source Seattle --target Atlanta",
            ["Best arm: Seattle"],
        ),
        ("--graph topology/zoo_Geant2012.gml --source PT --target FI", ["'BY', 'MD', 'UA'"]),
        ("--graph topology/zoo_Geant2012.graphml --source PT --target FI", ["'BY', 'MD', 'UA'"]),
        ("--graph topology/zoo_AttMpls.gml --source NY54 --target SNFN --read paths=7", ["7 arms"]),
    ],
)
def test_real_files(tmp_path, capsys, arguments, facts):
    flag, name, *rest = arguments.split()
    path = Path(os.environ["FCCMA2B_DATA"], name)
    cli.app(["run", flag, str(path), *rest, *SHORT, "--out", str(tmp_path)], standalone_mode=False)
    output = capsys.readouterr().out
    assert all(fact in output for fact in facts), output
    assert pd.read_csv(tmp_path / "summary.csv").runs.tolist() == [4] * 4
