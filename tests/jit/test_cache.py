"""The cache of the engine's machine code is never stale and never fatal."""

import ast
import importlib
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, python

import fccma2b_env
from fccma2b_env.jit import cache
from fccma2b_env.jit.cache import SOURCE_DIGEST

DRAW = "from fccma2b_env.engine.streams import *; print(below(np.uint64(1), 0, 10**6))"


@pytest.fixture
def copy_of_package(tmp_path):
    """A folder whose scripts import a copy of the package, which has no cache yet."""
    source = Path(fccma2b_env.__file__).parent
    shutil.copytree(source, tmp_path / "fccma2b_env", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.slow
def test_a_cache_write_that_was_cut_short_serves_no_old_code(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    code = """
from fccma2b_env.jit.cache import keep_on_disk
from fccma2b_env.jit.dispatchers import Kernel
import fccma2b_env.jit.cache
fccma2b_env.jit.cache.SOURCE_DIGEST = "digest {0}"
VALUE = {0}
def constant():
    return VALUE
constant = Kernel(constant, {{}})
keep_on_disk(constant)
print(constant())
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
