"""Ctrl-C while the `fccma2b` command is still loading, which would print a traceback.

The package imports this first, since its own imports run before the command's `main`.
"""

import os
import signal
import sys
import threading
from pathlib import Path


def leave_quietly(*_: object) -> None:
    os._exit(130)


_is_the_command = Path((sys.argv or [""])[0]).stem == "fccma2b"
if (
    _is_the_command
    and threading.current_thread() is threading.main_thread()
    and signal.getsignal(signal.SIGINT) is signal.default_int_handler
):
    signal.signal(signal.SIGINT, leave_quietly)
