"""Matching by name: a Series or a DataFrame that names its agents or arms becomes an array.

Its values are put in the order of the problem's labels. Where the problem has none yet, the first
input that has names gives them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fccma2b_env.problem import checks, payoff_setting, topology, validation

AGENTS = "agent_labels"
ARMS = "arm_labels"
BY_PAIR = ("delay", "loss", "uptime")
# By setting: what each axis runs over, by the number of axes. None has no names, as slots have not.
_AXES: dict[str, dict[int, tuple[str | None, ...]]] = {
    "means": {1: (ARMS,), 2: (AGENTS, ARMS)},
    **{name: {2: (AGENTS, AGENTS)} for name in BY_PAIR},
    "periods": {1: (AGENTS,)},
    "rates": {1: (AGENTS,)},
    "schedule": {1: (AGENTS,), 2: (AGENTS, None)},
    "local_arms": {1: (AGENTS,), 2: (AGENTS, ARMS)},
    "outcomes": {1: (ARMS,), 2: (None, ARMS)},
}


def by_position(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without Series, DataFrames or sparse matrices, and with the labels they gave."""
    given = {name: checks.densified(name, value) for name, value in settings.items()}
    if hasattr(settings.get("network"), "nnz"):  # surely no list of links, whatever its size
        given["network"] = topology.graph_of_matrix(given["network"])
    if hasattr(settings.get("local_arms"), "nnz"):
        given["local_arms"] = [np.flatnonzero(row).tolist() for row in given["local_arms"]]
    by_place = {name for name in (AGENTS, ARMS) if not checks.has_index(given.get(name))}
    for name in (AGENTS, ARMS):
        if name in given:
            given[name] = checks.labels(name, checks.in_numbered_order(given[name]))
    names = _Names(given, by_place & given.keys())
    if "means" in given:
        is_frame = hasattr(given["means"], "columns")
        if is_frame:
            _refuse_odd_means(given["means"])
        given["means"] = names.array("means", given["means"])
        if is_frame:
            given |= _pivot_settings(given, names)
    known = {*names.labels}
    if "payoff" in given:
        given["payoff"] = _payoff_in_order(given["payoff"], names)
    if "network" in given:
        given |= _network_settings(given, names)
    inferred = names.labels.keys() - known  # those two keep their names, and may be replaced
    for name in (*BY_PAIR, "periods", "rates", "schedule", "outcomes"):
        if name in given:
            given[name] = names.array(name, given[name])
    if "local_arms" in given:
        given["local_arms"] = _local_arms(given["local_arms"], names)
    if isinstance(given.get("changes"), Mapping):
        changes = given["changes"].items()
        given["changes"] = {slot: names.array("means", own, "changes") for slot, own in changes}
    given |= {kind: labels for kind, labels in names.labels.items() if kind not in inferred}
    return {name: value for name, value in given.items() if value is not None}


class _Names:
    """The labels that are known so far."""

    def __init__(self, given: Mapping[str, Any], listed: set[str]) -> None:
        """The `listed` kinds of labels came without an index, and so go by position."""
        self._listed = listed
        self.labels = {name: given[name] for name in (AGENTS, ARMS) if name in given}

    def order(self, setting: str, kind: str, index: Sequence[Any]) -> list[int]:
        """For each agent or arm in turn, its position in an index."""
        names = checks.labels(f"The {kind} of {setting}", index)
        numberings = [
            [f"{prefix}{number}" for number in range(len(names))]
            for prefix in (("", "agent_") if kind == AGENTS else ("",))
        ]
        labels = [] if checks.is_unnamed(index) else [self.labels.get(kind, ())]
        for wanted in (*labels, *numberings):
            if sorted(wanted) == sorted(names):
                if wanted is numberings[0] and kind in self._listed and hasattr(index, "dtype"):
                    _refuse_shuffled_numbers(setting, kind, names, wanted)
                position = {name: place for place, name in enumerate(names)}
                return [position[name] for name in wanted]
        if kind in self.labels:
            odd = sorted({*names} ^ {*self.labels[kind]})
            raise ValueError(
                f"{setting} has the labels {checks.shown(names)}, but {kind} is "
                f"{checks.shown(self.labels[kind])}: {odd[0]!r} is in only one. Name them alike, "
                f"or give {setting} as an array, which goes by position."
            )
        self.labels[kind] = names
        return [*range(len(names))]

    def array(self, setting: str, value: Any, shown_as: str | None = None) -> Any:
        shown_as = shown_as or setting
        axes = _AXES[setting]
        if not checks.has_index(value):
            inner = axes.get(2, (None, None))[1]
            if inner and isinstance(value, list | tuple) and setting in ("means", *BY_PAIR):
                return [self._row(shown_as, inner, row) for row in value]
            return value
        if value.ndim not in axes:
            wanted = "a Series" if value.ndim == 2 else "a DataFrame"
            raise ValueError(f"{shown_as} takes {wanted}, and not a {type(value).__name__}.")
        if value.ndim == 2:
            value = _with_row_names(shown_as, value, is_square=setting in BY_PAIR)
        for axis, kind in enumerate(axes[value.ndim]):
            if kind and not (setting in BY_PAIR and axis == 0 and checks.is_unnamed(value.index)):
                value = value.take(self.order(shown_as, kind, value.axes[axis]), axis=axis)
            elif kind:  # rows without names are in the order of the columns
                value = value.take(self.order(shown_as, kind, value.columns))
            else:
                value = checks.in_numbered_order(value, axis)
        if setting == "outcomes" and value.ndim == 2:
            return [column.dropna().to_numpy() for _, column in value.items()]
        return checks.without_names(value)

    def _row(self, setting: str, kind: str, row: Any) -> Any:
        if not checks.has_index(row) or row.ndim != 1:
            return row
        return checks.without_names(row.take(self.order(setting, kind, row.index)))


def _refuse_shuffled_numbers(
    setting: str, kind: str, index: Sequence[str], in_order: Sequence[str]
) -> None:
    """Sorting a DataFrame leaves such an index, and a list of its labels is in the new order."""
    if [*index] != [*in_order]:
        raise ValueError(
            f"{setting} has the index {checks.shown(index)}, which may be numbers or be left over "
            f"from sorting. Give its to_numpy() to follow the order of {kind}, or its sort_index()."
        )


def _refuse_odd_means(frame: Any) -> None:
    if frame.shape[1] == 1 < len(frame):
        raise ValueError(
            f"means has the one column {frame.columns[0]!r}, which would be the only arm. For a "
            "mean in each row, give that column as a Series."
        )
    if "All" in (*frame.index[-1:], *frame.columns[-1:]):
        raise ValueError(
            "means ends in 'All', as the margins of a pivot do. Drop them, or if it is an agent or "
            "an arm, rename it."
        )


def _with_row_names(setting: str, frame: Any, is_square: bool) -> Any:
    """A frame that was read from a file without an index has its rows' names in a column."""
    if not frame.size:
        return frame
    if isinstance(frame.iloc[0, 0], str) or (is_square and frame.shape[1] == len(frame) + 1):
        return frame.set_index(frame.columns[0])
    if not is_square:
        checks.refuse_row_numbers(setting, frame)
    return frame


def _local_arms(value: object, names: _Names) -> Any:
    """A DataFrame has a flag for each agent and arm."""
    if not hasattr(value, "columns"):
        return names.array("local_arms", value)
    flags = names.array("local_arms", value)
    if flags.dtype.kind != "b":
        raise ValueError(
            "local_arms as a DataFrame must hold true or false for each agent and arm, as after "
            "astype(bool). For lists of arms, give a Series or a list."
        )
    return [np.flatnonzero(row).tolist() for row in flags]


def _pivot_settings(given: Mapping[str, Any], names: _Names) -> dict[str, Any]:
    """A blank in a DataFrame of means is an arm that the agent does not hold.

    Nothing says what that arm would pay it, so external pulls are off unless they are asked for.
    The blank then takes the mean of the arm's holders, which leaves the arm's average as it is.
    """
    means = checks.numeric("means", given["means"], 2)
    listed = validation.servers("servers", given.get("servers", ()))
    servers = [agent for agent in listed if agent < len(means)]
    is_blank = np.isnan(means)
    if not np.delete(is_blank, servers, axis=0).any():
        return {}
    holders = np.delete(means, servers, axis=0)
    if (is_unheld := np.isnan(holders).all(axis=0)).any():
        arm = names.labels.get(ARMS, range(means.shape[1]))[int(is_unheld.argmax())]
        raise ValueError(f"means has only blanks for arm {arm!r}, so nobody holds it.")
    sets = [np.flatnonzero(~row).tolist() for row in is_blank]
    listed = _local_arms(given.get("local_arms", sets), names)
    if not checks.is_listing(listed) or [*map(sorted, listed)] != sets:
        raise ValueError("Give local_arms or means with blanks, not both: the blanks fix the sets.")
    return {
        "means": np.where(is_blank, np.nanmean(holders, axis=0), means),
        "local_arms": sets,
        "external_pulls": given.get("external_pulls", False),
    }


def _payoff_in_order(given: object, names: _Names) -> Any:
    """One that names its arms or agents is built here, once for all episodes, and put in order."""
    if not payoff_setting.implies_settings(given):
        return given
    payoff = payoff_setting.built(given)
    for kind, reorder in ((ARMS, "with_arms"), (AGENTS, "with_agents")):
        if (labels := payoff.implied_settings().get(kind)) is not None:
            order = names.order(f"the payoff {type(payoff).__name__}", kind, labels)
            payoff = payoff if order == sorted(order) else getattr(payoff, reorder)(order)
    return payoff


def _network_settings(given: Mapping[str, Any], names: _Names) -> dict[str, Any]:
    """A graph or an adjacency matrix, as plain data."""
    network = topology.graph_if_matrix(given["network"])
    link_delay = given.get("link_delay")
    if not hasattr(network, "is_directed"):
        if isinstance(network, Mapping) and network.get("nodes") and AGENTS not in names.labels:
            names.order("network", AGENTS, network["nodes"])
        return {"network": network}
    nodes = [*network]
    in_order = [nodes[position] for position in names.order("network", AGENTS, nodes)]
    data = topology.graph_as_data(network, in_order, link_delay)
    return {"network": data, "link_delay": None if isinstance(link_delay, str) else link_delay}
