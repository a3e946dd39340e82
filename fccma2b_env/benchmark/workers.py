"""Where batches are played: in this process, in local workers, or on a Dask cluster."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import importlib
import itertools
import os
import pickle
import platform
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from fccma2b_env.benchmark.runs import Batch, Outcome, play_batch, rules_digest, warm_up
from fccma2b_env.policy.fingerprint import users_modules

_SECONDS_PER_REPORT = 0.2

OnProgress = Callable[[int, float], None]  # a batch's index, and how many of its runs are done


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
    sender = _Sender(uuid.uuid4().hex, _this_process(), rules_digest(), tuple(sys.path))
    with _local_pool(workers) if client is None else _dask_pool(client) as pool:
        waiting = iter(enumerate(batches))
        running: dict[concurrent.futures.Future[Outcome], int] = {}
        while True:
            for index, batch in itertools.islice(waiting, max(0, 3 * pool.size() - len(running))):
                report = partial(pool.send_progress, index)
                running[
                    pool.executor.submit(
                        _play_packed, sender, _packed(batch), report, stop_at_failure
                    )
                ] = index
            if not running:
                return
            done, _ = concurrent.futures.wait(running, _SECONDS_PER_REPORT, "FIRST_COMPLETED")
            for future in done:
                yield running.pop(future), future.result()
            for index in running.values():
                on_progress(index, pool.read_progress(index))


def _packed(batch: Batch) -> bytes:
    """A batch with the user's code inside it, as workers may lack that code or hold old code."""
    registered = cloudpickle.list_registry_pickle_by_value()
    own_modules = [
        module
        for name, module in users_modules().items()
        if "." not in name and name not in registered
    ]
    for module in own_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(batch)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"The policy cannot be sent to a worker: {error}. Use one worker."
        ) from error
    finally:
        for module in own_modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Sender(NamedTuple):
    call: str
    process: tuple[str, int]
    rules: str
    path: tuple[str, ...]


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


@functools.lru_cache(maxsize=1)
def _start_working_for(sender: _Sender) -> None:
    if sender.rules != rules_digest():
        raise RuntimeError(
            "A worker has another version of fccma2b_env or NumPy, so its results could differ. "
            "Install the same versions everywhere, and restart the workers."
        )
    if sender.process != _this_process():
        # A worker outlives a call, and a policy may import inside a function what was since edited.
        for name in users_modules():
            del sys.modules[name]
        if sender.process == (platform.node(), os.getppid()):
            sys.path[:] = sender.path
        importlib.invalidate_caches()


def _play_packed(
    sender: _Sender, packed: bytes, report: Callable[[float], None], stop_at_failure: bool
) -> Outcome:
    _start_working_for(sender)
    next_report = time.monotonic() + _SECONDS_PER_REPORT

    def report_sometimes(runs: float) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + _SECONDS_PER_REPORT
            report(runs)

    outcome = play_batch(pickle.loads(packed), report_sometimes, stop_at_failure)
    for position, failure in enumerate(outcome.failures):
        try:
            pickle.loads(pickle.dumps(failure.error))
        except Exception:  # its text travels all the same
            outcome.failures[position] = dataclasses.replace(failure, error=None)
    return outcome


@dataclasses.dataclass
class _Pool:
    executor: concurrent.futures.Executor
    size: Callable[[], int]
    send_progress: OnProgress  # runs in a worker
    read_progress: Callable[[int], float]


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and stops its workers
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _write_progress(folder: Path, index: int, runs: float) -> None:
    with contextlib.suppress(OSError):
        (folder / str(index)).write_text(f"{runs:.6f}")


def _read_progress(folder: Path, index: int) -> float:
    try:
        return float((folder / str(index)).read_text())
    except (OSError, ValueError):
        return 0.0


@contextlib.contextmanager
def _local_pool(workers: int) -> Iterator[_Pool]:
    import loky

    executor = loky.get_reusable_executor(
        workers, timeout=60, initializer=_start_worker, initargs=(os.getpid(),)
    )
    with tempfile.TemporaryDirectory(prefix="fccma2b-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        try:
            yield _Pool(
                executor,
                lambda: workers,
                partial(_write_progress, folder),
                partial(_read_progress, folder),
            )
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise


def _log_progress(topic: str, index: int, runs: float) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (index, runs))


@contextlib.contextmanager
def _dask_pool(client: Any) -> Iterator[_Pool]:
    topic, executor = f"fccma2b-{uuid.uuid4().hex}", client.get_executor(pure=False)
    progress: dict[int, float] = {}
    client.subscribe_topic(topic, lambda event: progress.update([event[1]]))
    try:
        yield _Pool(
            executor,
            lambda: max(1, sum(client.nthreads().values())),
            partial(_log_progress, topic),
            lambda index: progress.get(index, 0.0),
        )
    finally:
        executor.shutdown(wait=False)
        with contextlib.suppress(Exception):  # the scheduler may be gone
            client.unsubscribe_topic(topic)
