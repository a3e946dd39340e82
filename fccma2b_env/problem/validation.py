"""The check of each setting that takes more than one number or name."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import (
    MAX_AGENTS,
    MAX_ARMS,
    MAX_MEAN,
    MAX_SLOTS,
    MAX_VARIED,
    size_text,
)
from fccma2b_env.problem.outcomes import checked_outcomes

DELAY_LAWS = ("geometric", "pareto")
Spans = tuple[tuple[int, int], ...]


def _table(setting: str, value: object, example: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{setting} must be a table such as {example}; got {checks.shown(value)}.")
    return value


def by_number(
    setting: str, value: object, example: str, noun: str, low: int
) -> Iterator[tuple[int, Any]]:
    """A table's items, in the order of its keys, which are whole numbers."""
    items: dict[int, Any] = {}
    for key, item in _table(setting, value, example).items():
        # The keys of a TOML or JSON table are text.
        is_text = isinstance(key, str) and key.replace("_", "").isdecimal()
        number = checks.whole(f"{noun} in {setting}", int(key) if is_text else key, low, MAX_SLOTS)
        if number in items:
            raise ValueError(f"{setting} has {number} twice.")
        items[number] = item
    return ((number, items[number]) for number in sorted(items))


def changes(setting: str, value: object) -> dict[int, NDArray[np.float64]]:
    """The range of the means is checked with the first ones'."""
    return {
        slot: checks.frozen(checks.numeric(f"{setting}[{slot}]", means, 1))
        for slot, means in by_number(setting, value, "{1000: [0.2, 0.9]}", "A slot", 1)
    }


def extra_delay(setting: str, value: Any) -> dict[str, float]:
    laws = _table(setting, value, "{'geometric': 10} or {'pareto': 1.5}")
    if len(laws) > 1:
        raise ValueError(f"{setting} takes one law, geometric or pareto; got {checks.shown(laws)}.")
    checked = {}
    for law, number in laws.items():
        if checks.choice(f"{setting} law", law, DELAY_LAWS) == "geometric":
            checked[law] = checks.real(f"{setting}'s geometric mean", number, 0, MAX_SLOTS)
        else:
            checked[law] = checks.positive(f"{setting}'s pareto shape", number)
    return checked


def present(setting: str, value: Any) -> dict[int, Spans]:
    return {
        agent: _spans(f"{setting}[{agent}]", spans)
        for agent, spans in by_number(setting, value, "{2: [[500, 900]]}", "An agent", 0)
    }


def _spans(name: str, given: object) -> Spans:
    """Put spans in order, and join those that overlap or touch."""
    listed = checks.listing(name, given, "[first, last] slots")
    if listed and not any(map(checks.is_listing, listed)):
        listed = [listed]
    spans: list[tuple[int, int]] = []
    for first, last in sorted(_span(name, span) for span in listed):
        if spans and first <= spans[-1][1] + 1:
            first = spans[-1][0]
            last = max(last, spans.pop()[1])
        spans.append((first, last))
    return tuple(spans)


def _span(name: str, span: Any) -> tuple[int, int]:
    if not checks.is_listing(span) or len(span) != 2:
        raise ValueError(f"A span in {name} is [first, last]; got {checks.shown(span)}.")
    first, last = span
    first = checks.whole(f"The first slot of a span in {name}", first, 1, MAX_SLOTS)
    last = MAX_SLOTS if last is None or last == math.inf else last
    return first, checks.whole(f"The last slot of a span in {name}", last, first, MAX_SLOTS)


def vary(setting: str, value: Any) -> dict[str, tuple[Any, ...]]:
    """Only the shape. Each value is checked as part of a problem."""
    options = {}
    for name, values in _table(setting, value, "{'delay': [0, 5, 20]}").items():
        if name in ("n_arms", "n_agents", "horizon"):
            raise ValueError(f"vary cannot draw {name}: it fixes the spaces and the episode's end.")
        if name in ("servers", "payoff", "channel", "n_symbols"):
            raise ValueError(f"vary cannot draw {name}, which all episodes of a problem share.")
        if name in ("vary", "notes"):
            raise ValueError(f"vary cannot draw {name}, which is no rule of an episode.")
        listed = checks.listing(f"{setting}[{name!r}]", values, "values to draw from", MAX_VARIED)
        options[name] = tuple(listed)
        if not options[name]:
            raise ValueError(f"{setting}[{name!r}] has no values to draw from.")
    return options


ATTACKS = ("flip", "random", "promote", "own")


def size(setting: str, value: Any, limit: int, beside: str) -> int:
    count = checks.whole(setting, value, 1)
    if count > 2**63:  # too large to describe
        checks.whole(setting, value, 1, limit)
    if count > limit:
        raise ValueError(
            f"{setting} is {count:,}, above the limit of {limit:,}. "
            f"That would take about {size_text(count * 100)} {beside}."
        )
    return count


def periods(setting: str, value: object) -> Any:
    if checks.is_listing(value):
        return checks.array(setting, value, 1, 1, MAX_SLOTS, integral=True)
    return checks.whole(setting, value, 1, MAX_SLOTS)


def rates(setting: str, value: object) -> Any:
    many = checks.is_listing(value)
    given = checks.array(setting, value, 1, 0, 1) if many else checks.real(setting, value, 0, 1)
    if np.any(given == 0):
        raise ValueError(f"rates must be above 0 and at most 1; got {checks.shown(value)}.")
    return given


def delay(setting: str, value: Any) -> Any:
    if not checks.is_listing(value):
        return checks.whole(setting, value, 0, MAX_SLOTS)
    return checks.array(setting, _by_pair(setting, value), 2, 0, MAX_SLOTS, integral=True)


def chances_by_pair(setting: str, value: Any) -> Any:
    if not checks.is_listing(value):
        return checks.real(setting, value, 0, 1)
    return checks.array(setting, _by_pair(setting, value), 2, 0, 1)


def _by_pair(setting: str, value: Any) -> NDArray[np.float64]:
    """Its diagonal means nothing, and becomes 0."""
    rule = f"{setting} must be one number or an M×M matrix"
    if not all(map(checks.is_listing, value)):
        raise ValueError(
            f"{rule}; got {checks.shown(value)}. To compare several values, use a study's sweep."
        )
    matrix = checks.numeric(setting, value, 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{rule}; got shape {matrix.shape}.")
    np.fill_diagonal(matrix, 0)
    return matrix


def refuse_one_way_uptime(uptime: Any) -> None:
    if np.ndim(uptime) and (uptime != uptime.T).any():
        one, other = np.argwhere(uptime != uptime.T)[0]
        raise ValueError(
            f"uptime differs between agents {one} and {other} by direction, but a link is up both "
            "ways together. Make it symmetric, or give a directed network."
        )


def arms_per_agent(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.isalpha():
        return checks.choice(name, value, ["all"])
    return checks.whole(name, value, 1)


def local_arms(setting: str, value: Any) -> tuple[tuple[int, ...], ...]:
    sets = []
    for agent, arms in enumerate(checks.listing(setting, value, "arm lists, one per agent")):
        name = f"{setting}[{agent}]"
        listed = checks.listing(name, arms, "arm indices")
        in_order = sorted(checks.whole(f"An arm in {name}", arm, 0, MAX_ARMS - 1) for arm in listed)
        if len(set(in_order)) < len(in_order):
            raise ValueError(
                f"{name} repeats an arm: {checks.shown(in_order)}. List arms by index, once."
            )
        sets.append(tuple(in_order))
    return tuple(sets)


def malicious(setting: str, value: Any) -> dict[int, str]:
    return {
        agent: checks.choice("malicious attack", attack, ATTACKS)
        for agent, attack in by_number(setting, value, "{0: 'flip'}", "An agent", 0)
    }


def outcomes(setting: str, value: Any) -> Any:
    arms = checks.listing(setting, value, "recorded outcomes, one list per arm")
    return tuple(checked_outcomes(f"{setting}[{arm}]", given) for arm, given in enumerate(arms))


def notes(setting: str, value: object) -> tuple[str, ...]:
    return tuple(map(str, checks.listing(setting, value, "sentences")))


def means(setting: str, value: Any) -> NDArray[np.float64]:
    """A list or a matrix. Its range depends on the rewards, and `refuse_bad_means` checks that."""
    is_matrix = checks.is_listing(value) and checks.is_listing(next(iter(value), None))
    return checks.frozen(checks.numeric(setting, value, 2 if is_matrix else 1))


def refuse_bad_means(given: Mapping[str, Any]) -> None:
    is_gaussian = given.get("reward_distribution") == "gaussian"
    low, high = (-MAX_MEAN, MAX_MEAN) if is_gaussian else (0, 1)
    named = {f"changes[{slot}]": later for slot, later in given.get("changes", {}).items()}
    if "means" in given:
        named["means"] = given["means"]
    for name, values in named.items():
        checks.array(name, values, values.ndim, low, high)


def servers(setting: str, value: object) -> tuple[int, ...]:
    listed = checks.listing(setting, value, "agent indices, such as [0]")
    agents = sorted(
        checks.whole(f"An agent in {setting}", agent, 0, MAX_AGENTS) for agent in listed
    )
    if len(set(agents)) < len(agents):
        raise ValueError(f"{setting} repeats an agent: {checks.shown(agents)}.")
    return tuple(agents)


def with_servers_blanks_filled(given: Mapping[str, Any]) -> dict[str, Any]:
    """A server's entries are ignored, so they may be None, NaN, or a rate or period of 0."""
    filled = dict(given)
    agents = servers("servers", given.get("servers", ()))
    for name in ("periods", "rates", "local_arms", "means"):
        if not agents or not checks.is_listing(given.get(name)):
            continue
        entries = checks.listing(name, given[name], "entries, one per agent")
        row = next(filter(checks.is_listing, entries), ())
        if name == "means" and len(row) == 0:  # they are one for each arm
            continue
        filler = {"means": [0] * len(row), "local_arms": ()}.get(name, 1)
        for agent in agents:
            if agent < len(entries) and _is_blank(entries[agent]):
                entries[agent] = filler
        filled[name] = entries
    return filled


def _is_blank(entry: Any) -> bool:
    if checks.is_listing(entry):
        return all(item is None or item != item for item in entry)
    return entry is None or entry != entry or entry == 0
