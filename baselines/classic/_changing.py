"""The parameter of the algorithms for means that change."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChangeParameters:
    """The parameter of `SWKLUCB` and `GLRKLUCB`.

    Attributes:
        expected_changes: Y, the number of changes that the policy expects before the horizon.
    """

    expected_changes: int = 4

    def __post_init__(self) -> None:
        if self.expected_changes < 1:
            raise ValueError(f"expected_changes must be at least 1; got {self.expected_changes}.")
