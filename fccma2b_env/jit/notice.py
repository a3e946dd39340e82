"""Saying, once in a process, that it is compiling. Silence would look like a hang."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_TEXT = "fccma2b_env is compiling for some seconds. It keeps the result for next time."
_QUIET_SECONDS = 1.0

_seconds = 0.0  # spent compiling, up to `_counted_until`
_counted_until = 0.0
_depth = 0
_has_said = False


def _print() -> None:
    print(_TEXT, file=sys.stderr, flush=True)


_speaker: Callable[[], None] = _print


def say_once() -> None:
    global _has_said
    if not _has_said:
        _has_said = True
        _speaker()


@contextlib.contextmanager
def said_through(speaker: Callable[[], None]) -> Iterator[None]:
    """For a worker, whose caller speaks for all of them."""
    global _speaker
    _speaker = speaker
    try:
        yield
    finally:
        _speaker = _print


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around the compiling of one function. Numba's lock keeps other threads out."""
    _count_time(1)
    try:
        yield
    finally:
        _count_time(-1)


def _count_time(change_of_depth: int) -> None:
    global _seconds, _counted_until, _depth
    now = time.monotonic()
    if _depth > 0:
        _seconds += now - _counted_until
    _counted_until = now
    _depth += change_of_depth
    if _seconds > _QUIET_SECONDS:
        say_once()
