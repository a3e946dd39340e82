"""The order of things when agents can speak and answer.

Within a turn: what `act` queued leaves, the agent pulls, it shares as its action says,
`after_pull` runs unless its plan goes on, and all messages without delay land, replies included,
first in and first out.
"""

import numpy as np

from fccma2b_env.engine.comms.channel import absorb, take_delivery
from fccma2b_env.engine.comms.deliveries import join, sort_by_sending, take_first
from fccma2b_env.engine.comms.outbox import Outbox, flush, hook_list, queue_share
from fccma2b_env.engine.comms.payloads import release
from fccma2b_env.engine.comms.pool import NONE
from fccma2b_env.engine.comms.protocols import (
    Protocols,
    has_news_on_demand,
    react,
    send_if_wanted,
    speaks_for_itself,
)
from fccma2b_env.engine.comms.symbols import (
    Inboxes,
    clear_symbols,
    keep_symbol,
    new_inboxes,
    send_symbol,
)
from fccma2b_env.engine.hooks import NO_HOOK, Hooks, call_after_pull, call_on_message, new_hooks
from fccma2b_env.engine.model.knowledge import forget
from fccma2b_env.engine.plans import Plans
from fccma2b_env.engine.spec import ACTION_MODES, EpisodeSpec
from fccma2b_env.jit.calls import call_method
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags, Indices, Ints, Ints2D, as_index
from fccma2b_env.jit.structs import Struct

_ARM, _ADDRESS, _SIGNAL = map(ACTION_MODES.index, ("arm", "address", "signal"))
# An exchange is what follows from one turn, or from one delayed message, without delay.
_MOST_ROUNDS = 100_000
_SPARE_REPLIES = 100_000
_REPLIES_EACH = 10  # for each of its first messages, and for each pair


class Dispatcher(Struct):
    """Runs hooks and replies in their order."""

    protocols: Protocols
    outbox: Outbox
    hooks: Hooks
    plans: Plans
    action_modes: Ints
    send_choices: Ints2D
    inboxes: Inboxes
    running_totals: Flags
    forgets: bool
    receivers: Ints  # work space
    # Without hooks, the order of landing changes only how graded rewards' sums are rounded. Seeded
    # results fix it there: as the wheel lists them, and one peer on demand at a time.
    keeps_order: bool

    def _refuse_endless(self, agent: int, n_replies: int) -> None:
        raise RuntimeError(
            f"{self.outbox.blame(agent)} is still answering after {n_replies:,} replies without "
            "delay, so the exchange seems endless. Answer only what is new, or add a delay."
        )


def new_dispatcher(
    spec: EpisodeSpec, protocols: Protocols, outbox: Outbox, send_choices: Ints2D, plans: Plans
) -> Dispatcher:
    n_agents = spec.problem.n_agents
    return Dispatcher(
        protocols=protocols,
        outbox=outbox,
        hooks=new_hooks(n_agents),
        plans=plans,
        action_modes=np.array(
            [ACTION_MODES.index(r.action_mode) for r in spec.comm_specs], np.int64
        ),
        send_choices=send_choices,
        inboxes=new_inboxes(spec, protocols.observable),
        running_totals=np.array([own.running_totals for own in spec.comm_specs]),
        forgets=spec.forgets,
        receivers=np.zeros(n_agents, dtype=np.int64),
        keeps_order=spec.has_hooks,
    )


@inlined
def after_deciding(dispatcher: Dispatcher | None, deciders: Indices) -> None:
    """What the deciders have now seen is no longer new."""
    if dispatcher is not None and dispatcher.forgets:
        _forget_what_was_seen(dispatcher, deciders)


@kernel
def _forget_what_was_seen(dispatcher: Dispatcher, deciders: Indices) -> None:
    for agent in deciders:
        clear_symbols(dispatcher.inboxes, agent)
        if not dispatcher.running_totals[agent]:
            forget(dispatcher.protocols.observable.knowledge, agent)


@inlined
def before_observing(dispatcher: Dispatcher | None, agent: int, now: int) -> None:
    if dispatcher is not None and dispatcher.outbox.first[agent] != NONE:
        flush(dispatcher.outbox, agent, now)


@inlined
def after_observing(dispatcher: Dispatcher | None, agent: int, now: int) -> None:
    if dispatcher is None:
        return
    dispatcher.outbox.may_signal = True
    _count_unshared(dispatcher, agent)
    _follow_action(dispatcher, agent, now)
    _follow_observation(dispatcher, agent, now, dispatcher.plans.pulls_left[agent] == 0)


@inlined
def after_unseen_pull(dispatcher: Dispatcher | None, agent: int, now: int) -> None:
    """The part of `after_observing` that does not wait for late feedback."""
    if dispatcher is not None:
        _follow_action(dispatcher, agent, now)
        _land_inbox(dispatcher, now)


@inlined
def after_late_feedback(
    dispatcher: Dispatcher | None, agent: int, now: int, ends_plan: bool
) -> None:
    """The part that does."""
    if dispatcher is not None:
        _count_unshared(dispatcher, agent)
        _follow_observation(dispatcher, agent, now, ends_plan)


@inlined
def _count_unshared(dispatcher: Dispatcher, agent: int) -> None:
    observable = dispatcher.protocols.observable
    if observable.unshared.shape[1] > 0 and speaks_for_itself(dispatcher.protocols, agent):
        observable.unshared[agent, observable.last_arm[agent]] += observable.last_observed[agent]


@inlined
def _follow_action(dispatcher: Dispatcher, agent: int, now: int) -> None:
    if dispatcher.send_choices.shape[1] > 0 and speaks_for_itself(dispatcher.protocols, agent):
        _send_as_chosen(dispatcher, agent)
        flush(dispatcher.outbox, agent, now)


@inlined
def _follow_observation(dispatcher: Dispatcher, agent: int, now: int, ends_plan: bool) -> None:
    outbox = dispatcher.outbox
    if has_news_on_demand(dispatcher.protocols, agent, now):
        _meet_demand(dispatcher, agent, now)
    if dispatcher.hooks.after_pull[agent] != NO_HOOK and ends_plan:
        outbox.is_in_hook = True
        call_after_pull(dispatcher.hooks, agent, now)
        _leave_hook(outbox, now)
    outbox.may_signal = False
    _land_inbox(dispatcher, now)


@inlined
def _land_inbox(dispatcher: Dispatcher, now: int) -> None:
    if dispatcher.protocols.channel.inbox.first != NONE:
        _empty_inbox(dispatcher, now)


@kernel
def _meet_demand(dispatcher: Dispatcher, agent: int, now: int) -> None:
    for peer in range(len(dispatcher.receivers)):
        send_if_wanted(dispatcher.protocols, agent, as_index(peer), now)
        if not dispatcher.keeps_order and dispatcher.protocols.channel.inbox.first != NONE:
            _empty_inbox(dispatcher, now)


@kernel
def _send_as_chosen(dispatcher: Dispatcher, agent: int) -> None:
    mode = dispatcher.action_modes[agent]
    if mode == _SIGNAL and dispatcher.send_choices[agent, 0] > 0:
        symbol = dispatcher.send_choices[agent, 0]
        send_symbol(dispatcher.outbox, agent, symbol, dispatcher.receivers)
    if mode in (_ARM, _SIGNAL):
        return
    n_receivers = 0
    for other in range(len(dispatcher.receivers)):
        is_receiver = dispatcher.send_choices[agent, other if mode == _ADDRESS else 0]
        if is_receiver and other != agent:
            dispatcher.receivers[n_receivers] = other
            n_receivers += 1
    if n_receivers == len(dispatcher.receivers) - 1 > 0:
        queue_share(dispatcher.outbox, agent, None, None)
    elif n_receivers > 0:
        queue_share(dispatcher.outbox, agent, None, dispatcher.receivers[:n_receivers])


@inlined
def _leave_hook(outbox: Outbox, now: int) -> None:
    outbox.is_in_hook = False
    if outbox.first[hook_list(outbox)] != NONE:
        flush(outbox, hook_list(outbox), now)


@kernel
def _empty_inbox(dispatcher: Dispatcher, now: int) -> None:
    channel = dispatcher.protocols.channel
    n_agents = len(dispatcher.receivers)
    inbox = channel.inbox
    n_first = channel.inbox.n_joined
    most_replies = _SPARE_REPLIES + _REPLIES_EACH * (n_first + n_agents**2)
    n_rounds = 0
    n_landed = 0
    end_of_round = n_first
    while inbox.first != NONE:
        payload, receiver, _ = take_delivery(channel, take_first(inbox, channel.deliveries))
        absorb(channel, payload, receiver)
        keep_symbol(dispatcher.inboxes, receiver, channel.payloads.items[payload])
        react(dispatcher.protocols, receiver, channel.payloads.items[payload].sender, now)
        if dispatcher.hooks.on_message[receiver] != NO_HOOK:
            dispatcher.outbox.is_in_hook = True
            call_on_message(dispatcher.hooks, channel.payloads, payload, receiver, now)
            _leave_hook(dispatcher.outbox, now)
        release(channel.payloads, payload)
        n_landed += 1
        if n_landed == end_of_round:
            n_rounds = n_rounds + 1
            end_of_round = inbox.n_joined
        if n_rounds > _MOST_ROUNDS or inbox.n_joined - n_first > most_replies:
            call_method(dispatcher, "_refuse_endless", (receiver, inbox.n_joined - n_first))
    inbox.n_joined = 0


@inlined
def land_arrived(dispatcher: Dispatcher | None, now: int) -> None:
    """Land what is in the inbox, and then each delayed message that is due, with its replies."""
    if dispatcher is None:
        return
    channel = dispatcher.protocols.channel
    _land_inbox(dispatcher, now)
    if dispatcher.keeps_order and channel.arrived.first != NONE:
        sort_by_sending(channel.arrived, channel.deliveries)
    while channel.arrived.first != NONE:
        join(channel.inbox, channel.deliveries, take_first(channel.arrived, channel.deliveries))
        _empty_inbox(dispatcher, now)
