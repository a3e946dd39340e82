"""Playing batches: in this process, in local workers, or on a Dask cluster."""

import collections
import concurrent.futures
import dataclasses
import functools
import os
import pickle
import platform
import time
import uuid
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.benchmark import replays
from fccma2b_env.benchmark.packing import ModuleWanted, forget_users_modules, packed, unpacked
from fccma2b_env.benchmark.pools import OnProgress, dask_pool, local_pool
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.runs import Batch, Outcome, play_batch, warm_up
from fccma2b_env.benchmark.user_modules import users_modules
from fccma2b_env.jit.cache import SOURCE_DIGEST
from fccma2b_env.policy.declarations import name_of

_SECONDS_PER_REPORT = 0.2


def play_batches(
    batches: Sequence[Batch],
    workers: int,
    client: Any = None,
    on_progress: OnProgress = lambda index, runs: None,
    stop_at_failure: bool = False,
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each batch's index and outcome as it finishes. Closing this stops the workers."""
    if client is None and (workers == 1 or len(batches) <= 1):
        for index, batch in enumerate(batches):
            yield index, play_batch(batch, partial(on_progress, index), stop_at_failure)
        return
    if client is None:
        warm_up(policy for batch in batches for policy in batch.policies)
    caller = _Caller(uuid.uuid4().hex, _this_process(), _versions())
    waiting, modules_sent, checked = collections.deque(range(len(batches))), set[str](), set()
    with local_pool(min(workers, len(batches))) if client is None else dask_pool(client) as pool:
        running: dict[concurrent.futures.Future[Outcome | str], int] = {}
        while waiting or running:
            while waiting and len(running) < 3 * pool.size():
                index = waiting.popleft()
                content = packed(batches[index], modules_sent)
                task = caller, content, users_modules().keys() - modules_sent, stop_at_failure
                report = partial(pool.send_progress, index)
                running[pool.executor.submit(_play_packed, *task, report)] = index
            done, _ = concurrent.futures.wait(running, _SECONDS_PER_REPORT, "FIRST_COMPLETED")
            for future in done:
                index, outcome = running.pop(future), future.result()
                if isinstance(outcome, str):
                    modules_sent.add(outcome)
                    waiting.appendleft(index)
                    continue
                team = tuple(map(id, batches[index].policies))
                if outcome.result is not None and team not in checked:
                    checked.add(team)
                    _require_the_same_here(batches[index], outcome.result)
                yield index, outcome
            for index in running.values():
                on_progress(index, pool.read_progress(index))


def _require_the_same_here(batch: Batch, result: Result) -> None:
    if replays.are_shipped(batch.policies):
        return
    run = replays.replayed(batch, int(result.seeds[0]))
    if not replays.has_run(result, run) and (run is None or replays.repeats(batch, run)):
        names = ", ".join(dict.fromkeys(map(name_of, batch.policies)))
        raise RuntimeError(
            f"{names} plays another run in a worker than in this process, with seed "
            f"{result.seeds[0]}. It depends on something that the worker does not share, such as "
            "a file, an environment variable or a value set in an installed library. Pass that as "
            "a parameter, or use one worker."
        )


class _Caller(NamedTuple):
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
    content: bytes,
    on_request: set[str],
    stop_at_failure: bool,
    report: Callable[[float], None],
) -> Outcome | str:
    """The outcome, or the name of a module that must be sent along first."""
    _start_working_for(caller)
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
    return dataclasses.replace(outcome, imported=imported)
