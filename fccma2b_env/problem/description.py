"""A problem in a few lines, so that a misread file or a slip in a setting shows before a run."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fccma2b_env.problem.checks import shown
from fccma2b_env.problem.payoff_setting import label_of, metrics_of
from fccma2b_env.problem.settings import Settings
from fccma2b_env.problem.validation import Spans

_MOST_LISTED = 6


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def describe(problem: Settings) -> str:
    size = (
        f"{counted(problem.n_arms, 'arm')}, {counted(problem.n_agents, 'agent')}, "
        f"{counted(problem.horizon, 'slot')}, {problem.reward_distribution} rewards"
    )
    if problem.gaussian_sd:
        size += f" (sd {problem.reward_sd:g})"
    messages = "Messages: " + ", ".join(_messages(problem))
    lines = [*_arms(problem), *_holders(problem), _rates(problem), messages, *_variants(problem)]
    return "\n".join([size, *_drawn(problem), *_model(problem), *lines, *problem.notes])


def _model(problem: Settings) -> Iterator[str]:
    if problem.payoff is not None:
        yield f"Payoff: {label_of(problem.payoff)}, which has the last word on means and regret"
    if metrics := metrics_of(problem.payoff):
        yield "Its metrics: " + _some(
            [f"{name} ({way} is better)" for name, way in metrics.items()]
        )
    if problem.servers:
        names = [problem.agent_labels[agent] for agent in problem.servers]
        yield f"Servers, which hold no arms and never decide: {_some(names)}"
    if problem.means is not None and problem.means.ndim == 2:
        best = [
            f"{problem.agent_labels[agent]}: {problem.arm_labels[problem.means[agent].argmax()]}"
            for agent in problem.clients
        ]
        yield f"Own means, with the best arm of {_some(best)}. The lines below give their average"
    if problem.means_spread:
        yield f"Own means, drawn for each run within ±{problem.means_spread:g} of those below"
    if problem.has_own_means or problem.personal < 1:
        yield (
            f"Regret is measured on {problem.personal:g} × an agent's own means + "
            f"{1 - problem.personal:g} × the average (personal)"
        )


def _average_means(problem: Settings) -> Any:
    if problem.means is None or problem.means.ndim == 1:
        return problem.means
    return problem.means[problem.clients].mean(axis=0)


def _drawn(problem: Settings) -> Iterator[str]:
    for name, values in problem.vary.items():
        yield f"Each run draws {name} (vary) from: {_some([shown(value) for value in values])}"
    if problem.vary:
        yield "With the first of each:"


def _variants(problem: Settings) -> Iterator[str]:
    if not problem.external_pulls:
        yield "No external pulls: one earns 0, and regret is against each agent's best local arm"
    if problem.changes:
        labels = problem.arm_labels
        changes = problem.changes.items()
        slots = [
            f"{slot:,} ({'past the end' if slot > problem.horizon else labels[means.argmax()]})"
            for slot, means in changes
        ]
        yield f"Changes of the means, by slot (best arm): {_some(slots)}"
    if problem.feedback_delay:
        yield f"Feedback: an agent observes its pull {counted(problem.feedback_delay, 'slot')} late"
    if problem.present:
        stays = [
            f"{problem.agent_labels[agent]} in {_stays(spans, problem.horizon)}"
            for agent, spans in problem.present.items()
        ]
        yield f"Present: {_some(stays)}"


def _stays(spans: Spans, horizon: int) -> str:
    stays = [f"{first:,} to {min(last, horizon):,}" for first, last in spans if first <= horizon]
    return f"slots {_some(stays)}" if stays else "no slot"


def extra_delay_text(problem: Settings) -> str:
    ((law, number),) = problem.extra_delay.items()
    return f"extra delay {law} ({'mean' if law == 'geometric' else 'shape'} {number:g})"


def _some(names: Sequence[str]) -> str:
    """The first few names: fewer if they are long."""
    count = min(len(names), _MOST_LISTED)
    while count > 1 and sum(map(len, names[:count])) > 100:
        count -= 1
    more = len(names) - count
    return ", ".join(names[:count]) + (f" and {more:,} more" if more else "")


def _span(values: Any) -> str:
    low, high = (f"{v:,.0f}" if v >= 1000 else f"{v:.3g}" for v in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"


def _arms(problem: Settings) -> Iterator[str]:
    means = _average_means(problem)
    labels = problem.arm_labels
    if means is None:
        yield "Means: drawn for each run, uniform on [0, 1]"
        return
    best, *others = np.argsort(-means, kind="stable")
    gaps = f"; gaps {_span(means[best] - means[others])}" if others else ""
    yield f"Best arm: {labels[best]} (mean {means[best]:.4g}){gaps}"
    if others:
        yield "Next: " + _some([f"{labels[arm]} ({means[arm]:.4g})" for arm in others])


def _holders(problem: Settings) -> Iterator[str]:
    sets = problem.local_arms
    agents = problem.agent_labels
    if sets is None and problem.arms_per_agent == problem.n_arms:
        yield "Local arms: every agent holds all"
        return
    if sets is None:
        yield f"Local arms: {problem.arms_per_agent} per agent, drawn for each run"
        return
    if problem.n_agents <= _MOST_LISTED:
        for agent in problem.clients:
            labels = [problem.arm_labels[arm] for arm in sets[agent]]
            yield f"Local to {agents[agent]}: {_some(labels) or 'none'}"
    else:
        yield f"Local arms: {_span([len(sets[agent]) for agent in problem.clients])} per agent"
    if problem.means is not None:
        best = _average_means(problem).argmax()
        holders = [agent for agent, arms in zip(agents, sets, strict=True) if best in arms]
        yield f"The best arm is held by: {_some(holders)}"


def _rates(problem: Settings) -> str:
    name, values = (
        ("Rates", problem.rates) if problem.periods is None else ("Periods", problem.periods)
    )
    values = values[problem.clients]
    listed = _span(values)
    if problem.n_agents <= 2 * _MOST_LISTED and len(set(values)) > 1:
        listed = ", ".join(map(_span, values))
    how = "on average, by a schedule" if problem.schedule is not None else problem.activation
    slots = np.full(problem.n_agents, problem.horizon)
    for agent, spans in problem.present.items():
        slots[agent] = sum(max(0, min(last, problem.horizon) + 1 - first) for first, last in spans)
    return f"{name}: {listed} ({how}); about {problem.rates @ slots:,.0f} decisions"


def _by_pair(value: Any) -> str:
    if np.ndim(value) == 0 or len(value) == 1:
        return f"{np.max(value):g}"
    return f"{_span(value[~np.eye(len(value), dtype=bool)])} by pair"


def _messages(problem: Settings) -> Iterator[str]:
    period = f" every {problem.sharing_period:,} slots" if problem.sharing == "periodic" else ""
    if problem.channel == "any":
        yield f"sharing {problem.sharing}{period}"
    else:
        yield f"only {counted(problem.n_symbols, 'symbol')}" if problem.n_symbols else "no channel"
    if problem.network is not None:
        yield f"network {problem.network if isinstance(problem.network, str) else 'as given'}"
    if isinstance(problem.delay, int):
        yield f"delay {problem.delay:,}"
    elif problem.n_agents > 1:
        delays = problem.delays[~np.eye(problem.n_agents, dtype=bool)]
        reachable = np.isfinite(delays)
        if reachable.any():
            yield f"delay {_span(delays[reachable])}"
        if not reachable.all():
            lack = "a route" if problem.uptime is None else "a direct link"
            yield f"{counted(int((~reachable).sum()), 'pair')} without {lack}"
    for name in ("delay_spread", "jitter", "loss", "noise", "message_cost"):
        if np.any(value := getattr(problem, name)):
            yield f"{name.replace('_', ' ')} {_by_pair(value)}"
    if problem.uptime is not None:
        yield f"uptime {_by_pair(problem.uptime)} (a message crosses one link, if that is up)"
    if problem.extra_delay:
        yield extra_delay_text(problem)
    if problem.malicious:
        liars = [f"{problem.agent_labels[j]} ({attack})" for j, attack in problem.malicious.items()]
        yield f"malicious {_some(liars)}"
