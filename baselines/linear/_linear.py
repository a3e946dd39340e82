"""What the algorithms for linear rewards share.

A *table* has d + 1 rows: the matrix V = I + Σ x·xᵀ, and below it the vector b = Σ r·x.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array1D,
    Array2D,
    Assumption,
    Context,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    unmet_assumption,
)

_LEAST_PIVOT = 1e-13  # of its diagonal entry; a smaller one is mostly rounding
_TOO_LARGE = (
    "The features are so large and so alike that V cannot be factorised in floating point. "
    "Centre and scale them, as to unit variance."
)


@dataclass(frozen=True)
class LinearBound:
    """Pull the arm whose vector x has the largest xᵀV⁻¹b + β·sqrt(xᵀV⁻¹x).

    Attributes:
        beta: β. The default is that of He et al.'s experiments.
    """

    beta: float = 0.5

    _model = "Linear rewards"

    class State(RuleState):
        """The table that the agent acts on, and what follows from it."""

        table: Array2D[float]
        root: Array2D[float]  # L, with L·Lᵀ = V; and below it L⁻¹b
        solved: Array1D[float]  # work space

    def __post_init__(self) -> None:
        if self.beta < 0:
            raise ValueError(f"beta must be at least 0; got {self.beta}.")

    def unsuited(self, problem: Problem) -> str | None:
        if not getattr(problem.payoff, "n_features", 0):
            return "It needs a payoff that shows features, such as linear."
        return unmet_assumption(problem, Assumption.ALL_ARMS_LOCAL | Assumption.PROMPT_FEEDBACK)

    def start(self, context: Context, state: State) -> None:
        state.table = state.root = np.eye(context.n_features + 1, context.n_features)
        state.solved = np.zeros(context.n_features)


@compiled_helper
def add_observation(table: Any, vector: Any, reward: float) -> None:
    for row in range(len(vector)):
        table[-1, row] += reward * vector[row]
        for column in range(len(vector)):
            table[row, column] += vector[row] * vector[column]


@compiled_helper
def factorise(table: Any, root: Any) -> float:
    """Fill in a table's root, by Cholesky's method. Returns ln det V."""
    log_determinant = 0.0
    for row in range(len(table)):
        for column in range(min(row + 1, table.shape[1])):
            rest = table[row, column]
            for inner in range(column):
                rest -= root[row, inner] * root[column, inner]
            if row == column:
                if rest < _LEAST_PIVOT * table[row, row]:
                    raise ValueError(_TOO_LARGE)
                log_determinant += math.log(rest)
            root[row, column] = math.sqrt(rest) if row == column else rest / root[column, column]
    return log_determinant


@compiled_helper
def most_hopeful_arm(view: View, state: LinearBound.State, beta: float) -> int:
    """With y = L⁻¹x, the estimate is y·L⁻¹b, and the width is the length of y."""
    root = state.root
    solved = state.solved
    features = view.features
    for arm in range(view.n_arms):
        estimate = 0.0
        variance = 0.0
        for row in range(len(solved)):
            rest = features[arm, row]
            for column in range(row):
                rest -= root[row, column] * solved[column]
            solved[row] = rest / root[row, row]
            estimate += solved[row] * root[-1, row]
            variance += solved[row] ** 2
        view.scores[arm] = estimate + beta * math.sqrt(variance)
    return best_arm(view, view.all_arms, view.scores)
