"""How a setting is declared, and how a signature and a docstring follow from the declarations."""

import enum
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar, dataclass_transform, get_args

import numpy as np

from fccma2b_env.problem.assumptions import Assumption

Value = TypeVar("Value")
Class = TypeVar("Class", bound=type)


class FastPath(enum.Flag):
    """A short cut of the engine, by what it rests on. A setting allows none unless it says so."""

    NONE = 0
    COMMON_KNOWLEDGE = enum.auto()  # what is sent reaches everyone, unchanged, in its own slot
    PLAIN_DELIVERY = enum.auto()  # 0s and 1s are sent, and meet only delay, jitter and loss
    ONE_ARRIVAL = enum.auto()  # a broadcast takes the one `delay` to everyone
    ALL = COMMON_KNOWLEDGE | PLAIN_DELIVERY | ONE_ARRIVAL


@dataclass(frozen=True)
class Setting(Generic[Value]):
    """One setting of a problem.

    Attributes:
        check: Takes the setting's name and a given value. Returns the plain form, or raises.
        default: None if the setting is off, or is inferred, when it is not given.
        breaks: The assumptions that any value but the default breaks; or a function of the problem
            that returns them. Left undeclared, such a value is refused by all theory and policies.
        fast_paths: Those that any value allows; or a function of the value that returns them.
        excludes: The settings that cannot be given with this one, each with the reason.
        needs: What must also be given: in words, and as a test of all the given settings.
    """

    description: str
    check: Callable[[str, Any], Any]
    default: Any = None
    breaks: Assumption | Callable[[Any], Assumption] | None = None
    fast_paths: FastPath | Callable[[Any], FastPath] = FastPath.NONE
    excludes: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, Callable[[Mapping[str, Any]], bool]] | None = None

    def is_default(self, value: object) -> bool:
        return not isinstance(value, np.ndarray) and value == self.default

    def allows(self, fast_path: FastPath, value: object) -> bool:
        allowed = self.fast_paths(value) if callable(self.fast_paths) else self.fast_paths
        return fast_path in allowed or self.is_default(value)

    if TYPE_CHECKING:  # a problem's own attribute hides the declaration

        def __get__(self, problem: object, owner: type) -> Value: ...

        def __set__(self, problem: object, value: Any) -> None: ...


@dataclass_transform(kw_only_default=True, eq_default=False)
class Declared:
    """Type checkers and editors take the keywords of a subclass from its annotations."""

    given: dict[str, Any]


def declarations(cls: type) -> dict[str, Setting[Any]]:
    members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, Setting)}


def documented(cls: Class) -> Class:
    """List a class's settings in its signature and its docstring."""
    hints = {
        name: hint for base in cls.__mro__ for name, hint in inspect.get_annotations(base).items()
    }
    parameters = []
    lines = []
    for name, setting in declarations(cls).items():
        kind = get_args(hints[name])[0] | None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )
        default = f" By default {setting.default!r}." if setting.default is not None else ""
        lines.append(f"    {name}: {setting.description}{default}")
    cls.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__ or ""), "", "Attributes:", *lines])
    return cls
