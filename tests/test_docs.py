"""The code in the README, the manual and the docstrings, and the manual's build."""

import ast
import doctest
import importlib
import re
import sys
import zlib
from pathlib import Path

import pytest
from helpers import ROOT, run

import baselines
import fccma2b_env
import fccma2b_env.payoffs
import fccma2b_env.policy
from fccma2b_env.policy.registry import registered

PUBLIC = (fccma2b_env, fccma2b_env.policy, fccma2b_env.payoffs, fccma2b_env.theory, baselines)
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("fccma2b_env/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def output_of(code, folder):
    (folder / "script.py").write_text(code, encoding="utf-8")
    done = run(sys.executable, "script.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_docstrings_examples(module):
    names = {name: getattr(home, name) for home in PUBLIC for name in home.__all__}
    # By the source, since doctest would pass over a class that names another module as its own.
    imported = importlib.import_module(module)
    nodes = ast.walk(ast.parse(Path(imported.__file__).read_text(encoding="utf-8")))
    runner = doctest.DocTestRunner()
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            runner.run(
                doctest.DocTestParser().get_doctest(text, vars(imported) | names, module, "", 0)
            )
    outcome = runner.summarize(verbose=False)
    assert outcome.attempted > 0 and outcome.failed == 0


@pytest.mark.slow
def test_the_readmes_code(tmp_path):
    lines = output_of("\n".join(blocks_of("README.md")), tmp_path).splitlines()
    assert [float(line) > 0 for line in lines[:2]] == [True] * 2
    assert len(lines) == 3 and lines[2].startswith("On mean regret")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["tutorial-algorithm", "tutorial-messages", "tutorial-payoff", "tutorial-learning", "results"],
)
def test_a_pages_code_draws_its_picture(tmp_path, page):
    output_of("\n".join(blocks_of(f"docs/{page}.md")), tmp_path)
    (picture,) = tmp_path.glob("*.png")
    assert f"(images/{picture.name})" in (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")


def test_the_page_on_results_shows_what_its_code_prints(capsys):
    exec(blocks_of("docs/results.md")[0], {})
    printed = capsys.readouterr().out
    assert "beats" in printed and printed in (ROOT / "docs/results.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_code_of_the_page_on_studies(tmp_path):
    assert "{'alpha': 0." in output_of("\n".join(blocks_of("docs/studies.md")), tmp_path)


@pytest.mark.slow
def test_the_page_on_jax_plays_one_rule_alike_in_both_forms(tmp_path):
    pytest.importorskip("jax")
    script = blocks_of("docs/environments.md")[-1]
    in_jax, in_engine = map(float, output_of(script, tmp_path).split())
    assert in_jax == pytest.approx(in_engine, rel=0.15)


def test_every_baseline_is_listed():
    page = (ROOT / "docs/baselines.md").read_text(encoding="utf-8")
    assert [name for name in registered() if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_the_manual_builds_without_a_warning_and_covers_every_public_name(tmp_path):
    pytest.importorskip("sphinx")
    done = run(sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    inventory = zlib.decompress(Path(tmp_path, "objects.inv").read_bytes().split(b"\n", 4)[4])
    listed = {line.split()[0] for line in inventory.decode().splitlines()}
    public = {f"{home.__name__}.{name}" for home in PUBLIC for name in home.__all__}
    assert public - listed == {"fccma2b_env.theory"}  # a module, with a section of its own


@pytest.mark.slow
def test_the_reference_pages_classes_play(tmp_path):
    code = [*blocks_of("docs/other-models.md"), *blocks_of("docs/policies.md")]
    code.append(
        """from fccma2b_env import evaluate
small = {"n_arms": 5, "n_agents": 5, "horizon": 99, "runs": 2, "reward_distribution": "gaussian"}
print(*evaluate(TakeTurns, payoff=HeavyTails, **small).pulls[0])
print(len({*evaluate(TakeTurns, payoff=Trembling, **small).pulls[0]}))"""
    )
    even, n_different = output_of("\n".join(code), tmp_path).splitlines()
    assert even.split() == ["99"] * 5 and int(n_different) > 1
