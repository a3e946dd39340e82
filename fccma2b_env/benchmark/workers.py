"""Playing batches: in this process, in local workers, or on a Dask cluster."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import os
import pickle
import platform
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fccma2b_env.benchmark import replays
from fccma2b_env.benchmark.pools import OnProgress, Pool, dask_pool, local_pool
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.runs import Outcome, RunSpec, load_of, play_batch, warm_up
from fccma2b_env.benchmark.user_code import (
    ModuleWanted,
    baselines_digest,
    forget_users_modules,
    packed,
    unpacked,
    users_modules,
)
from fccma2b_env.jit.cache import SOURCE_DIGEST
from fccma2b_env.policy.declarations import name_of

_SECONDS_PER_REPORT = 0.2
_LOAD_WORTH_WORKERS = 10  # starting them would take longer than playing less


class Workers:
    """Plays batches for one call. Its processes start when they are needed, and end with it.

    With `may_use_fewer`, they are not needed until a few seconds of work have come up.
    """

    def __init__(self, count: int, client: Any = None, may_use_fewer: bool = False) -> None:
        self.count, self._client = count, client
        self._load = 0.0 if may_use_fewer else _LOAD_WORTH_WORKERS
        self._caller = _Caller(uuid.uuid4().hex, _this_process(), _versions())
        self._pool: Pool | None = None
        self._open = contextlib.ExitStack()
        self._tickets = itertools.count()  # under which tasks report their progress
        self._modules_sent: set[str] = set()
        self._checked: set[Any] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        self._open.__exit__(*raised)

    @property
    def size(self) -> int:
        return self.count if self._client is None else self._pool_for([]).size()

    def play(
        self,
        batches: Sequence[RunSpec],
        on_progress: OnProgress = lambda index, runs: None,
        stop_at_failure: bool = False,
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield each batch's index and outcome as it finishes."""
        self._load += sum(map(load_of, batches))
        starts = self._load >= _LOAD_WORTH_WORKERS and min(self.count, len(batches)) > 1
        uses_pool = starts or self._pool or self._client is not None
        play = self._play_in_pool if uses_pool else _play_here
        yield from play(batches, on_progress, stop_at_failure)

    def _pool_for(self, batches: Sequence[RunSpec]) -> Pool:
        if self._client is not None:
            self._pool = self._pool or self._open.enter_context(dask_pool(self._client))
            return self._pool
        warm_up(policy for batch in batches for policy in batch.policies)
        size = min(self.count, len(batches))
        if self._pool is None or self._pool.size() < size:
            self._open.close()
            self._pool = self._open.enter_context(local_pool(size))
        return self._pool

    def _play_in_pool(
        self, batches: Sequence[RunSpec], on_progress: OnProgress, stop_at_failure: bool
    ) -> Iterator[tuple[int, Outcome]]:
        pool, waiting = self._pool_for(batches), collections.deque(range(len(batches)))
        running: dict[concurrent.futures.Future[Outcome | str], tuple[int, int]] = {}
        while waiting or running:
            while waiting and len(running) < 3 * pool.size():
                index, ticket = waiting.popleft(), next(self._tickets)
                content = packed(batches[index], self._modules_sent)
                on_request = users_modules().keys() - self._modules_sent
                baselines = (
                    baselines_digest() if replays.any_shipped(batches[index].policies) else None
                )
                task = self._caller, baselines, content, on_request, stop_at_failure
                report = partial(pool.send_progress, ticket)
                running[pool.executor.submit(_play_packed, *task, report)] = index, ticket
            done, _ = concurrent.futures.wait(running, _SECONDS_PER_REPORT, "FIRST_COMPLETED")
            for future in done:
                (index, _), outcome = running.pop(future), future.result()
                if isinstance(outcome, str):
                    self._modules_sent.add(outcome)
                    waiting.appendleft(index)
                    continue
                team_there = outcome.worker, *map(id, batches[index].parts)
                if outcome.result is not None and team_there not in self._checked:
                    self._checked.add(team_there)
                    _require_the_same_here(batches[index], outcome.result)
                yield index, outcome
            for index, ticket in running.values():
                on_progress(index, pool.read_progress(ticket))


def _play_here(
    batches: Sequence[RunSpec], on_progress: OnProgress, stop_at_failure: bool
) -> Iterator[tuple[int, Outcome]]:
    for index, batch in enumerate(batches):
        yield index, play_batch(batch, partial(on_progress, index), stop_at_failure)


def _require_the_same_here(batch: RunSpec, result: Result) -> None:
    if replays.are_shipped(batch.parts):  # the digests cover all that decides their runs
        return
    seed = replays.telling_seeds(result)[0]
    run = replays.replay(batch, seed).result
    if not replays.has_run(result, run) and (run is None or replays.repeats(batch, run)):
        names = ", ".join(dict.fromkeys(map(name_of, batch.parts)))
        raise RuntimeError(
            f"{names} plays another run in a worker than in this process, with seed "
            f"{seed}. It depends on something that the worker does not share, such as "
            "a file, an environment variable or a value set in an installed library. Pass that as "
            "a parameter, or use one worker."
        )


class _Caller(NamedTuple):
    """The call and the process that a batch came from, with the versions there."""

    call: str
    process: tuple[str, int]
    versions: tuple[str, str]


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _versions() -> tuple[str, str]:
    return SOURCE_DIGEST, np.__version__


@functools.lru_cache(maxsize=1)
def _start_working_for(caller: _Caller) -> None:
    if caller.versions != _versions():
        raise RuntimeError(
            "A worker has another version of fccma2b_env or NumPy, so its results could differ. "
            "Install the same versions everywhere, and restart the workers."
        )
    if caller.process != _this_process():
        forget_users_modules()


def _play_packed(
    caller: _Caller,
    baselines: str | None,
    content: bytes,
    on_request: set[str],
    stop_at_failure: bool,
    report: Callable[[float], None],
) -> Outcome | str:
    """The outcome, or the name of a module that must be sent along first."""
    _start_working_for(caller)
    if baselines is not None and baselines != baselines_digest():
        raise RuntimeError(
            "A worker has other code in its baselines package, so its results could differ. "
            "Install the same version everywhere, and restart the workers."
        )
    next_report = time.monotonic() + _SECONDS_PER_REPORT

    def report_sometimes(runs: float) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + _SECONDS_PER_REPORT
            report(runs)

    try:
        with unpacked(content, on_request) as batch:
            outcome = play_batch(batch, report_sometimes, stop_at_failure)
    except ModuleWanted as wanted:
        return str(wanted)
    for position, failure in enumerate(outcome.failures):
        try:
            pickle.loads(pickle.dumps(failure.error))
        except Exception:  # its text travels all the same
            outcome.failures[position] = dataclasses.replace(failure, error=None)
    imported = {name: str(module.__file__) for name, module in users_modules().items()}
    worker = platform.node(), sys.prefix, os.environ.get("PYTHONPATH"), Path.cwd()
    return dataclasses.replace(outcome, imported=imported, worker=worker)
