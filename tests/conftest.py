import os
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from filelock import FileLock
from helpers import ROOT
from hypothesis import HealthCheck, settings
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from fccma2b_env import run_study
from fccma2b_env.evaluation.user_files import users_modules

matplotlib.use("agg")

settings.register_profile(
    "project",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FCCMA2B_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("project")


def compile_each_function_once(locks):
    """A test process waits for one that compiles the same function, and then loads its code."""
    compile_ = Dispatcher.compile

    def compile_in_turn(dispatcher, signature):
        if not (files := getattr(dispatcher._cache, "_cache_file", None)):
            return compile_(dispatcher, signature)
        with global_compiler_lock, FileLock(locks / files._index_name, is_singleton=True):
            return compile_(dispatcher, signature)

    Dispatcher.compile = compile_in_turn


@pytest.fixture(scope="session", autouse=True)
def _shared_compiling(tmp_path_factory):
    if "PYTEST_XDIST_WORKER" in os.environ:
        compile_each_function_once(tmp_path_factory.getbasetemp().parent / "compiling")


@pytest.fixture(autouse=True)
def _nothing_left_behind():
    """A study imports the modules that a test writes, and drops any of the same name."""
    modules = users_modules()
    yield
    for name, module in users_modules().items():
        if name not in modules and not Path(module.__file__).is_relative_to(ROOT):
            del sys.modules[name]
    sys.modules.update(modules)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def played():
    """Runs a study, and returns its results with the number of runs that it added to its folder."""

    def stored(folder):
        return {(path, path.stat().st_mtime_ns) for path in folder.glob("runs/*/*.npz")}

    def run(study, folder, **options):
        before = stored(folder)
        results = run_study(study, folder, workers=1, **options)
        added = [np.load(path)["seeds"] for path, _ in stored(folder) - before]
        return results, sum(map(len, added))

    return run


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
