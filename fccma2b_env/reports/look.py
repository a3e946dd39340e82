"""How figures look. Wherever the user's Matplotlib style has a say, it wins over ours."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from fccma2b_env.metrics.definitions import BAND_WORDS, BANDS, Metric
from fccma2b_env.problem import checks
from fccma2b_env.reports.comparison import Comparison
from fccma2b_env.reports.naming import Names

NARROW = 5.0  # inches; one column of a paper is less
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#777777", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_OURS = {
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.titlesize": "medium",
    "legend.fontsize": "small",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 130,
}
_OURS_IF_NARROW = {
    "font.size": 8,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "savefig.dpi": 220,
}


@dataclass(frozen=True, kw_only=True)
class Look:
    """What `report` takes. A scale of None is chosen to suit the values."""

    theory: bool = False
    width: float | None = None
    xscale: str | None = None
    yscale: str | None = None
    metric: str | None = None
    band: str = "safe"
    x: str | None = None
    names: Names = field(default_factory=Names)
    users_policies: Sequence[str] = ()

    def of(self, results: Comparison) -> Self:
        return replace(self, users_policies=results._users_policies)

    def band_words(self, metric: Metric) -> str:
        return f"{BAND_WORDS[metric.kind_of_band(self.band)]}s"

    def axis_title(self, metric: Metric) -> str:
        """It names a band that is not the one asked for."""
        title = self.names.of_metric(metric)
        return title if metric.kind_of_band(self.band) == self.band else f"{title} ± standard error"

    def __post_init__(self) -> None:
        checks.choice("band", self.band, BANDS)
        if self.width is not None:
            checks.real("width, in inches,", self.width, 2, 30)
        for name, value in (("xscale", self.xscale), ("yscale", self.yscale)):
            if value is not None:
                checks.choice(name, value, ("linear", "log"))


def _is_untouched(key: Any) -> bool:
    return bool(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key])


def colours() -> list[Any]:
    users = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color")
    return list(_COLOURS if _is_untouched("axes.prop_cycle") or not users else users)


@contextlib.contextmanager
def house_style(width: float | None = None) -> Iterator[None]:
    ours: dict[Any, Any] = _OURS | (_OURS_IF_NARROW if width and width < NARROW else {})
    with (
        matplotlib.rc_context({key: value for key, value in ours.items() if _is_untouched(key)}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def as_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()
