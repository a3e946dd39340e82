"""What the command line prints fits a terminal, and says what matters to the user."""

import functools

import pytest
from helpers import COMMAND, run
from rich.cells import cell_len

from fccma2b_env import Study, run_study
from fccma2b_env.cli import summaries
from fccma2b_env.cli.console import console, show_table
from fccma2b_env.reports.formats import number
from fccma2b_env.studies.study import BUILT_IN

SMALL = {"n_arms": 4, "n_agents": 2, "arms_per_agent": 2, "horizon": 300}


class Stubborn:
    def __init__(self, context, arm=0):
        self.arm = arm

    def act(self, observation):
        return self.arm


@pytest.fixture
def printed(capsys, monkeypatch):
    def printed(show, *arguments, width=80):
        monkeypatch.setattr(console, "_width", width)
        capsys.readouterr()
        show(*arguments)
        return capsys.readouterr().out.splitlines()

    return printed


@pytest.mark.parametrize("width", [80, 100, 200])
def test_a_table_keeps_its_first_columns_and_breaks_no_number(printed, width):
    row = {"policy": "中" * 30} | {f"metric number {n}": "1,234,567 to 2,345,678" for n in range(9)}
    lines = printed(show_table, [row], width=width)
    assert max(map(cell_len, lines)) <= width
    assert "".join(lines).count("中") == 30
    assert "".join(lines).count("1,234,567 to 2,345,678") == (width - 24) // 24


def test_the_sentences_are_about_the_users_policy(printed):
    policies = {"thompson": {}, "aae-lcb": {}, "mine": Stubborn}
    results = run_study(Study(problem=SMALL, policies=policies, runs=40), workers=1)
    text = "\n".join(printed(summaries.show_results, results, width=1000))
    sentences = text.split("\n\n")[-1].splitlines()
    assert len(sentences) == 2 and all("mine" in sentence for sentence in sentences)
    assert "thompson beats mine" in sentences[1]


def test_a_verdict_between_two_of_the_users_policies_is_given_once(printed):
    policies = {"mine": Stubborn, "other": functools.partial(Stubborn, arm=1)}
    problem = {"means": [0.9, 0.1], "n_agents": 1, "horizon": 100}
    results = run_study(Study(problem=problem, policies=policies, runs=40), workers=1)
    lines = printed(summaries.show_results, results, width=1000)
    assert sum("mine beats other" in line for line in lines) == 1


def test_policies_that_do_not_apply_share_a_line_and_the_floor_has_one_warning(printed):
    policies = ["random", "dpe2", "rho-rand", "pf-ucb"]
    study = Study(problem=SMALL, policies=policies, sweep={"delay": [0, 1, 2]}, runs=3)
    lines = printed(summaries.show_results, run_study(study, workers=1))
    (line,) = [line for line in lines if "dpe2" in line]
    assert all(name in line for name in ("n/a", "rho-rand", "pf-ucb"))
    assert sum("Warning" in line for line in lines) == 1


def test_a_large_study_shows_its_leaders_and_all_of_the_users_rows(printed):
    policies = {"thompson": {}, "aae-lcb": {}, "random": {}, "mine": Stubborn}
    study = Study(problem=SMALL, policies=policies, sweep={"delay": [*range(12)]}, runs=2)
    lines = printed(summaries.show_results, run_study(study, workers=1), width=1000)
    rows = [line.split()[1] for line in lines if line.strip()[:1].isdigit() and " of " not in line]
    assert rows.count("mine") == 12 and len(rows) == 24


def fits(done, most_lines):
    assert done.returncode == 0, done.stderr
    assert max(map(cell_len, (done.stdout + done.stderr).splitlines())) <= 80
    assert len(done.stdout.splitlines()) <= most_lines


@pytest.mark.slow
@pytest.mark.parametrize("study", ["communication", "collisions", "identification"])
def test_the_largest_built_in_studies_fit_80_lines_of_80_columns(tmp_path, study):
    assert study in BUILT_IN
    fewer = [] if Study.load(study).archive else ["--runs", 2, "--set", "horizon=300"]
    fits(run(COMMAND, "run", study, *fewer, "--workers", 1, cwd=tmp_path, COLUMNS="80"), 80)


@pytest.mark.slow
def test_the_list_and_an_error_fit_80_columns(tmp_path):
    fits(run(COMMAND, "list", cwd=tmp_path, COLUMNS="80"), 200)
    done = run(COMMAND, "run", "--policy", "no-such-policy", cwd=tmp_path, COLUMNS="80")
    assert done.returncode == 1 and max(map(len, done.stderr.splitlines())) <= 80


def test_many_swept_keys_cannot_push_out_the_regret(printed):
    sweep = {"feedback_delay": [0], "reward_distribution": ["bernoulli"], "delay_spread": [0]}
    policies = {"pooled-thompson-with-a-long-name": "thompson"}
    results = run_study(Study(problem=SMALL, policies=policies, sweep=sweep, runs=3), workers=1)
    lines = printed(summaries.show_results, results)
    assert max(map(len, lines)) <= 80
    assert f" {number(results.summary().regret_mean[0])} " in "".join(lines)


def test_a_ranking_by_messages_too_shows_them(printed):
    problem = SMALL | {"arms_per_agent": 4}
    study = Study(
        problem=problem,
        policies=["thompson", "solo-ucb"],
        sweep={"horizon": [100, 300]},
        ranked=["regret", "messages"],
        runs=3,
    )
    lines = printed(summaries.show_results, run_study(study, workers=1))
    (row,) = [line.split() for line in lines if line.split()[:2] == ["1", "thompson"]][-1:]
    assert row[3] == "400"  # two agents tell each other of every pull, in 200 slots on average
