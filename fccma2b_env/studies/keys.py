"""Which stored runs can be used again.

Runs are filed under a key: a digest of the problem, the seed, and what can be read of the code.
They are reused if three of them, played again now, give the same bits. Otherwise the job takes the
next of KEY, KEY-2, KEY-3 and so on, so that no run is lost, and none is mixed with another's.

No key can hold all that a user's code depends on. So unless a study is resumed, the runs of such
code are set aside before it starts.
"""

import collections
import functools
import hashlib
import inspect
import io
import itertools
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fccma2b_env.engine.version import MODEL_VERSION
from fccma2b_env.evaluation import guards, user_files
from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.evaluation.result import Result
from fccma2b_env.jit.snapshots import code_facts
from fccma2b_env.metrics.runs import joined
from fccma2b_env.studies import store

_KEYS_REPLAYED = 3  # of each baseline, whose key holds all its code


class Keyed(Protocol):
    """What the judging of stored runs needs of a job."""

    @property
    def label(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def run_spec(self) -> RunSpec: ...


def run_key(run_spec: RunSpec, code_digest: str, seed: int) -> str:
    parts = (
        MODEL_VERSION,
        user_files.playing_digest(),
        np.__version__,  # NumPy draws the instances, and may change its streams
        run_spec.problem.digest,
        run_spec.checkpoints,
        code_digest,
        seed,
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def code_digest(parts: Sequence[object]) -> str | None:
    """Digest the parameters and files of policies or payoffs, or return None if unreadable."""
    sources = [user_files.source_digest(file) for file in user_files.needed_files(parts).values()]
    if None in sources:
        return None
    baselines = user_files.baselines_digest() if guards.any_built_in(parts) else None
    state = io.BytesIO()
    try:
        _StateWriter(state).dump([sorted(map(str, sources)), baselines, [*parts]])
    except Exception:  # what cannot be read is never reused
        return None
    return hashlib.sha256(state.getvalue()).hexdigest()


class _StateWriter(pickle.Pickler):
    """Writes equal bytes for equal parameters in every process. Globals are not followed."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self._seen: dict[int, object] = {}

    def persistent_id(self, thing: Any) -> Any:
        if inspect.isclass(thing) or inspect.isfunction(thing):
            return self._code_of(thing)
        if isinstance(thing, types.ModuleType):
            return thing.__name__
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)
        if hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
            return [thing.detach().cpu().numpy()]  # a tensor's pickle holds its address
        return None

    def _code_of(self, thing: Any) -> list[Any]:
        if thing.__module__ == "__main__" and not hasattr(sys.modules["__main__"], "__file__"):
            raise pickle.PicklingError("A notebook's code has no source to watch.")
        code = repr([code_facts(function.__code__) for function in user_files.functions_of(thing)])
        if id(thing) in self._seen:  # a closure may hold its own function
            return [thing.__qualname__, code]
        self._seen[id(thing)] = thing
        closure = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
        return [thing.__qualname__, code, getattr(thing, "__defaults__", None), closure]


def _numbered(key: str, number: int) -> str:
    return f"{key}-{number}" if number > 1 else key


class StoredKeys:
    """Judges the stored runs of one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._n_replayed = collections.Counter[str]()  # by label

    def taken(self, key: str) -> list[str]:
        """Return those of KEY, KEY-2 and so on that the folder has."""
        keys = (_numbered(key, number) for number in itertools.count(1))
        return [
            *itertools.takewhile(lambda key: store.runs_folder(self.folder, key).exists(), keys)
        ]

    def set_aside(self, jobs: Iterable[Keyed]) -> list[Keyed]:
        """Give each job that has stored runs an empty successor, and return those jobs.

        The successors are made at once, so that resuming a stopped study finds them, and not the
        runs from before it.
        """
        with_runs = []
        for job in {job.key: job for job in jobs}.values():
            taken = self.taken(job.key)
            if taken and any(store.runs_folder(self.folder, taken[-1]).glob("*.npz")):
                store.runs_folder(self.folder, _numbered(job.key, len(taken) + 1)).mkdir()
                with_runs.append(job)
        return with_runs

    def usable_key(self, job: Keyed) -> str:
        """The latest key whose runs the job still plays, or else the next free one."""
        taken = self.taken(job.key)
        play_again = functools.cache(functools.partial(guards.play_again, job.run_spec))
        usable = (key for key in reversed(taken) if self._plays_the_same(job, key, play_again))
        return next(usable, _numbered(job.key, len(taken) + 1))

    def _plays_the_same(
        self, job: Keyed, key: str, play_again: Callable[[int], Result | None]
    ) -> bool:
        is_baseline = guards.are_built_in(job.run_spec.parts)
        if is_baseline and self._n_replayed[job.label] >= _KEYS_REPLAYED:
            return True
        parts, _ = store.load_runs(self.folder, key)
        if not parts:
            return True
        stored = joined(parts)
        for seed in guards.telling_seeds(stored):
            run = play_again(seed)
            if not guards.has_run(stored, run):
                if run is not None:
                    guards.repeats(job.run_spec, run)  # for its warning
                return False
        self._n_replayed[job.label] += 1
        return True
