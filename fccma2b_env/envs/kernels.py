"""Version 0.1 pickled a running environment with a class from a module of this name."""

from typing import Any

from fccma2b_env.jit.structs import from_another_version


def __getattr__(name: str) -> Any:
    raise from_another_version() if name == "Table" else AttributeError(name)
