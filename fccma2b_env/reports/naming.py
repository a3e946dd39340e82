"""The names that a user gives to policies, keys and metrics. They alone may hold $math$.

Names are joined with other text before they are drawn or set, and all of that text is escaped. So a
formula travels between two marks of Unicode's private area, and with its spaces as a third.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fccma2b_env.metrics.definitions import Metric
from fccma2b_env.problem import checks
from fccma2b_env.problem.settings import SETTINGS

_FORMULA = re.compile(r"(?<!\\)\$(.+?)(?<!\\)\$")
_START = "\uf8f0"
_END = "\uf8f1"
_SPACE = "\uf8f2"
_MARKED = re.compile(f"{_START}(.*?){_END}")


class Names:
    """From what a study calls a thing to what a table or a figure does."""

    def __init__(self, labels: Mapping[Any, str] | None = None) -> None:
        if not isinstance(labels, Mapping | None):
            raise ValueError(f"labels must be a table such as {{'delay': '$d$'}}; got {labels!r}.")
        self.labels = {str(name): str(label) for name, label in (labels or {}).items()}

    def __call__(self, thing: Any, default: str | None = None) -> str:
        if (label := self.labels.get(str(thing))) is None:
            return str(thing) if default is None else default
        marked = _FORMULA.sub(lambda found: _START + found[1].replace(" ", _SPACE) + _END, label)
        return marked.replace("\\$", "$")

    def of_key(self, key: str) -> str:
        return self(key, key.replace("_", " ") if key in SETTINGS else key)

    def of_metric(self, metric: Metric) -> str:
        return self(metric.name, metric.title)

    def require_among(self, names: Iterable[Any]) -> None:
        """A misspelt name would silently keep its old label."""
        valid = [*dict.fromkeys(map(str, names))]
        for name in self.labels:
            checks.choice("name in labels", name, valid)


def with_formulas(text: str, escape: Callable[[str], str]) -> str:
    """Escape all but the formulas in it, which get their dollar signs back."""
    pieces = _MARKED.split(text)
    pieces[::2] = map(escape, pieces[::2])
    pieces[1::2] = (f"${formula.replace(_SPACE, ' ')}$" for formula in pieces[1::2])
    return "".join(pieces)
