"""How a compiled rule declares what it remembers."""

from fccma2b_env.jit.states import FlatState, Item, StateArray


class RuleState(FlatState):
    """The base of a compiled rule's `State`, of which each agent has its own.

    A field is an `int`, a `float`, a `bool`, or an array of those. It starts at 0, or at a number's
    default. A misspelt field is an error, and so is a float that is put into an int.

    Example:
        >>> @compiled_policy
        ... class TakeTurns:
        ...     class State(RuleState):
        ...         plays: PerArm[int]
        ...
        ...     def choose(self, view, state):
        ...         arm = state.plays.argmin()
        ...         state.plays[arm] += 1
        ...         return arm
        >>> evaluate(TakeTurns, n_arms=3, n_agents=1, horizon=9, runs=1).pulls
        array([[3, 3, 3]])
    """


class PerArm(StateArray[Item]):
    """A field with an item for each arm, as in `PerArm[int]`."""

    axes = ("n_arms",)


class PerAgent(StateArray[Item]):
    """A field with an item for each agent, as in `PerAgent[bool]`."""

    axes = ("n_agents",)


class Array1D(StateArray[Item]):
    """A field of any length. It is empty until `start` gives it an array."""

    axes = (None,)


class Array2D(StateArray[Item]):
    """The same with two axes."""

    axes = (None, None)


class Array3D(StateArray[Item]):
    """The same with three axes."""

    axes = (None, None, None)


def state_class(owner: object) -> type[RuleState] | None:
    """Only a `RuleState` is a declaration: a class may use the name `State` for something else."""
    cls = getattr(owner, "State", None)
    return cls if isinstance(cls, type) and issubclass(cls, RuleState) else None
