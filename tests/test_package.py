"""Importing, the compile cache, and the examples."""

import ast
import importlib
import re
import shutil
import sys
import zlib
from pathlib import Path

import pytest
from helpers import ROOT, run

import baselines
import fccma2b_env.policy
from fccma2b_env.engine.version import MODEL_VERSION
from fccma2b_env.jit import cache
from fccma2b_env.jit.cache import SOURCE_DIGEST

RULE = """
import numba, constants
from fccma2b_env import compiled_policy, evaluate

@numba.njit(cache=True)
def callee():
    return constants.ARM

@compiled_policy
class Rule:
    def choose(self, view):
        return callee()

with numba.core.event.install_recorder("numba:compile") as compiled:
    result = evaluate(Rule, means=[1, 0.5, 0], n_agents=1, horizon=10, runs=1)
print(result.regret[0], bool(compiled.buffer))
"""
DRAW = "from fccma2b_env.engine.streams import *; print(below(np.uint64(1), 0, 10**6))"


def python(code, cwd, **variables):
    (cwd / "script.py").write_text(code)
    done = run(sys.executable, "-B", "script.py", cwd=cwd, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def copy_of_package(tmp_path):
    """A folder whose scripts import a copy of the package, which has no cache yet."""
    source = Path(fccma2b_env.__file__).parent
    shutil.copytree(source, tmp_path / "fccma2b_env", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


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


@pytest.mark.slow
def test_a_users_rule_is_never_served_from_disk(tmp_path):
    outputs = []
    for arm in (1, 2):
        (tmp_path / "constants.py").write_text(f"ARM = {arm}")
        outputs.append(python(RULE, tmp_path))
    assert outputs == ["5.0 True", "10.0 True"]


@pytest.mark.slow
def test_a_cache_write_that_was_cut_short_serves_no_old_code(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    code = """
from fccma2b_env.jit.compiling import compile_function
VALUE = {0}
def constant():
    return VALUE
print(compile_function(constant, "stamp {0}")())
"""
    python(code.format(1), tmp_path, **cache)
    (data,) = tmp_path.rglob("*.nbc")
    old = data.read_bytes()
    python(code.format(2), tmp_path, **cache)
    data.write_bytes(old)  # as if only the index had been written
    assert python(code.format(2), tmp_path, **cache) == "2"


@pytest.mark.slow
def test_damaged_machine_code_is_compiled_again(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    before = python(DRAW, tmp_path, **cache)
    for path in tmp_path.rglob("*.nbc"):
        content = bytearray(path.read_bytes())
        start = content.index(b"\x7fELF" if sys.platform == "linux" else b"streams") + 64
        content[start : start + 512] = bytes(512)
        path.write_bytes(content)
    assert python(DRAW, tmp_path, **cache) == before


def test_line_endings_change_no_digest(copy_of_package):
    code = "from fccma2b_env.jit.cache import *; print(SOURCE_DIGEST)"
    for path in (copy_of_package / "fccma2b_env").rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert python(code, copy_of_package) == SOURCE_DIGEST


def test_the_rules_version_rises_with_any_change_to_the_pinned_runs():
    """If the pinned runs must be recorded again, add a line here and raise MODEL_VERSION."""
    versions = {1: 1844511240, 2: 1844511240}  # 2 corrects the floors under payoffs
    pinned = (ROOT / "tests/stored/release-0.1/plays.json").read_text()
    assert versions[MODEL_VERSION] == zlib.crc32(pinned.encode())


@pytest.mark.slow
def test_the_engine_is_not_stale_after_an_edit_to_a_callee(copy_of_package):
    before, callee = (
        python(DRAW, copy_of_package),
        copy_of_package / "fccma2b_env/jit/intrinsics.py",
    )
    assert list(copy_of_package.rglob("*.nbi"))
    callee.write_text(callee.read_text().replace("wide(64)", "wide(65)"))
    assert int(python(DRAW, copy_of_package)) == int(before) // 2


@pytest.mark.slow
def test_no_cache_folder_is_writable(copy_of_package):
    blocker = copy_of_package / "file"  # files stop even root from making folders
    blocker.touch()
    for folder in list((copy_of_package / "fccma2b_env").glob("**/")):
        (folder / "__pycache__").touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker / "cache"))
    code = "import baselines, fccma2b_env.envs.parallel\n" + DRAW
    assert python(code, copy_of_package, **homes).isdecimal()
    assert not list(copy_of_package.rglob("*.nbi"))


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


def without_docstrings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(getattr(node, "body", None), list):
            is_text = [isinstance(getattr(each, "value", None), ast.Constant) for each in node.body]
            kept = zip(node.body, is_text, strict=True)
            node.body = [each for each, text in kept if not (text and isinstance(each, ast.Expr))]
    return ast.dump(tree)


def compiled_files():
    return {file for pattern in cache.COMPILED for file in (ROOT / "fccma2b_env").glob(pattern)}


def test_the_source_digest_drops_nothing_but_comments():
    for file in [*compiled_files(), *(ROOT / "baselines").rglob("*.py")]:
        source = file.read_text(encoding="utf-8")
        lines = cache.without_comments(source).splitlines()
        # A body that was only a docstring needs a statement.
        filled = []
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            depth, next_depth = (len(text) - len(text.lstrip()) for text in (line, following))
            filled.append(f"{line} ..." if line.endswith(":") and next_depth <= depth else line)
        assert without_docstrings("\n".join(filled)) == without_docstrings(source), file


def test_the_source_digest_covers_all_that_compiles_and_its_constants():
    covered = compiled_files()
    for file in (ROOT / "fccma2b_env").rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if re.search(r"(?m)^@(kernel|inlined|wrapping|compiled_payoff)$", source):
            assert file in covered
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("fccma2b_env."):
                    home = Path(importlib.import_module(node.module).__file__)
                    assert home in covered or not any(name.name.isupper() for name in node.names)
