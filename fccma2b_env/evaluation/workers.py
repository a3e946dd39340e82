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
import queue
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

from fccma2b_env.evaluation import guards, user_code, user_files
from fccma2b_env.evaluation.batch import Outcome, RunSpec, load_of, play_batch, warm_up
from fccma2b_env.evaluation.result import Result
from fccma2b_env.jit import notice
from fccma2b_env.policy.declarations import forget_declarations, names_of_team

OnProgress = Callable[[int, float], None]  # which batch, and how many of its runs are done

_COMPILING = -1.0  # a worker's report, in place of a number of runs
_SECONDS_PER_REPORT = 0.2
_LOAD_WORTH_WORKERS = 10  # starting them would take longer than playing less
_TASKS_PER_WORKER = 3  # submitted at a time


class Workers:
    """Plays batches for one call. Its processes start when they are needed, and end with it.

    With `may_use_fewer`, they are not needed until a few seconds of work have come up.
    """

    def __init__(self, count: int, client: Any = None, may_use_fewer: bool = False) -> None:
        self.count = count
        self._client = client
        self._load = 0.0 if may_use_fewer else _LOAD_WORTH_WORKERS
        self._caller = _Caller(uuid.uuid4().hex, _this_process(), _versions())
        self._processes: _Processes | None = None
        self._open = contextlib.ExitStack()
        self._tickets = itertools.count()  # under which tasks report their progress
        self._late_imports: dict[Hashable, set[str]] = {}  # by team
        self._checked: set[Hashable] = set()  # teams, each with a kind of worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        self._open.__exit__(*raised)

    def play(
        self,
        batches: Sequence[RunSpec],
        on_progress: OnProgress = lambda index, runs: None,
        stop_at_failure: bool = False,
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield each batch's index and outcome as it finishes."""
        self._load += sum(map(load_of, batches))
        is_worth_it = self._load >= _LOAD_WORTH_WORKERS and min(self.count, len(batches)) > 1
        if is_worth_it or self._processes or self._client is not None:
            yield from self._play_elsewhere(batches, on_progress, stop_at_failure)
            return
        for index, batch in enumerate(batches):
            yield index, play_batch(batch, functools.partial(on_progress, index), stop_at_failure)

    def _processes_for(self, batches: Sequence[RunSpec]) -> "_Processes":
        if self._client is not None:
            self._processes = self._processes or self._open.enter_context(_on_dask(self._client))
            return self._processes
        warm_up(policy for batch in batches for policy in batch.policies)
        count = min(self.count, len(batches))
        if self._processes is None or self._processes.n_workers() < count:
            self._open.close()
            self._processes = self._open.enter_context(_on_this_machine(count))
        return self._processes

    def _play_elsewhere(
        self, batches: Sequence[RunSpec], on_progress: OnProgress, stop_at_failure: bool
    ) -> Iterator[tuple[int, Outcome]]:
        processes = self._processes_for(batches)
        waiting = collections.deque(range(len(batches)))
        tickets: dict[concurrent.futures.Future[Outcome], int] = {}
        indices: dict[int, int] = {}  # of the batches under way, by ticket
        while waiting or tickets:
            while waiting and len(tickets) < _TASKS_PER_WORKER * processes.n_workers():
                ticket = next(self._tickets)
                indices[ticket] = waiting.popleft()
                task = self._task(batches[indices[ticket]], stop_at_failure)
                report = functools.partial(processes.report, ticket)
                tickets[processes.executor.submit(_play_task, task, report)] = ticket
            done, _ = concurrent.futures.wait(tickets, _SECONDS_PER_REPORT, "FIRST_COMPLETED")
            for future in done:
                index = indices.pop(tickets.pop(future))
                self._check_once(batches[index], future.result())
                yield index, future.result()
            while not processes.reports.empty():
                ticket, runs = processes.reports.get()
                if runs == _COMPILING:
                    notice.say_once()
                elif ticket in indices:
                    on_progress(indices[ticket], runs)

    def _task(self, batch: RunSpec, stop_at_failure: bool) -> "_Task":
        team = _identity(batch)
        if team not in self._late_imports:
            self._late_imports[team] = user_files.late_imports(batch.parts)
        uses_baselines = guards.any_built_in(batch.policies)
        return _Task(
            caller=self._caller,
            baselines_digest=user_files.baselines_digest() if uses_baselines else None,
            batch=user_code.packed(batch, self._late_imports[team]),
            stop_at_failure=stop_at_failure,
        )

    def _check_once(self, batch: RunSpec, outcome: Outcome) -> None:
        team_there = outcome.worker, _identity(batch)
        if outcome.result is not None and team_there not in self._checked:
            self._checked.add(team_there)
            _require_the_same_here(batch, outcome.result)


def _identity(batch: RunSpec) -> Hashable:
    return tuple(map(id, batch.parts))


def _require_the_same_here(batch: RunSpec, result: Result) -> None:
    if guards.are_built_in(batch.parts):  # the digests cover all that decides their runs
        return
    seed = guards.telling_seeds(result)[0]
    run = guards.play_again(batch, seed)
    if not guards.has_run(result, run) and (run is None or guards.repeats(batch, run)):
        raise RuntimeError(
            f"{names_of_team(batch.parts)} plays another run in a worker than in this process, "
            f"with seed {seed}. It depends on something that the worker does not share, such as "
            "a file, an environment variable, or a value set in a library or in a module that is "
            "imported by a computed name. Pass that as a parameter, or use one worker."
        )


class _Processes(NamedTuple):
    """An executor, and the way by which its tasks report their progress."""

    executor: concurrent.futures.Executor
    n_workers: Callable[[], int]
    report: OnProgress  # is called in a worker, with a ticket
    reports: queue.SimpleQueue[tuple[int, float]]


@contextlib.contextmanager
def _on_this_machine(count: int) -> Iterator[_Processes]:
    """New processes, which start with this one's environment variables, folder and path."""
    import loky.backend

    reports = loky.backend.get_context().Queue()
    executor = loky.ProcessPoolExecutor(
        count, initializer=_start_local_worker, initargs=(os.getpid(), reports)
    )
    try:
        yield _Processes(executor, lambda: count, _report_to_parent, reports)
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


@contextlib.contextmanager
def _on_dask(client: Any) -> Iterator[_Processes]:
    topic = f"fccma2b-{uuid.uuid4().hex}"
    executor = client.get_executor(pure=False)
    reports = queue.SimpleQueue[tuple[int, float]]()
    client.subscribe_topic(topic, lambda event: reports.put(event[1]))
    try:
        yield _Processes(
            executor,
            lambda: max(1, sum(client.nthreads().values())),
            functools.partial(_report_to_scheduler, topic),
            reports,
        )
    finally:
        executor.shutdown(wait=False)
        with contextlib.suppress(Exception):  # the scheduler may be gone
            client.unsubscribe_topic(topic)


class _Caller(NamedTuple):
    """The call and the process that a batch came from, with the versions there."""

    call: str
    process: tuple[str, int]
    versions: tuple[str, str]


class _Task(NamedTuple):
    """What a worker is sent."""

    caller: _Caller
    baselines_digest: str | None  # if the batch uses any
    batch: bytes
    stop_at_failure: bool


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _versions() -> tuple[str, str]:
    return user_files.playing_digest(), np.__version__


# The rest runs in a worker.

_parents_queue: Any = None


def _start_local_worker(parent: int, reports: Any) -> None:
    def leave_with_parent() -> None:
        # Not by getppid, which on Windows never changes.
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    global _parents_queue
    _parents_queue = reports
    reports.cancel_join_thread()  # unread reports must not keep this process alive
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and stops its workers
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _report_to_parent(ticket: int, runs: float) -> None:
    _parents_queue.put((ticket, runs))


def _report_to_scheduler(topic: str, ticket: int, runs: float) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (ticket, runs))


@functools.lru_cache(maxsize=1)
def _start_working_for(caller: _Caller) -> None:
    if caller.versions != _versions():
        raise RuntimeError(
            "A worker has another version of fccma2b_env or NumPy, so its results could differ. "
            "Install the same versions everywhere, and restart the workers."
        )
    if caller.process != _this_process():
        user_code.forget_users_modules()


def _play_task(task: _Task, report: Callable[[float], None]) -> Outcome:
    _start_working_for(task.caller)
    forget_declarations()  # they would keep each batch's copy of the policy alive
    if task.baselines_digest and task.baselines_digest != user_files.baselines_digest():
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

    with notice.said_through(lambda: report(_COMPILING)), user_code.unpacked(task.batch) as batch:
        outcome = play_batch(batch, report_sometimes, task.stop_at_failure)
    for position, failure in enumerate(outcome.failures):
        try:
            pickle.loads(pickle.dumps(failure.error))
        except Exception:  # its text travels all the same
            outcome.failures[position] = dataclasses.replace(failure, error=None)
    worker = platform.node(), sys.prefix, os.environ.get("PYTHONPATH"), Path.cwd()
    return dataclasses.replace(outcome, worker=worker)
