"""The parameters of the paper's confidence bounds, shared by the algorithms that use them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConfidenceParameters:
    """An arm with n observations has the width c = sqrt(α·ln(1/δ_t) / (2n)).

    Attributes:
        alpha: α, above 0. The default of 3 is ours, from the authors' follow-up work.
        delta: A fixed δ between 0 and 1. The default, ours, is δ_t = 1/t in slot t.
    """

    alpha: float = 3.0
    delta: float | None = None

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0; got {self.alpha}.")
        if self.delta is not None and not 0 < self.delta < 1:
            raise ValueError(f"delta must lie between 0 and 1, or be None; got {self.delta}.")
