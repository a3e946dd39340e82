"""How much room the channel starts with, and how it trades room for speed."""

from fccma2b_env.engine.comms.routes import longest_delay
from fccma2b_env.engine.comms.trays import TrayShape
from fccma2b_env.engine.model.clock import most_decisions_within
from fccma2b_env.engine.spec import OWN, EpisodeSpec
from fccma2b_env.problem.declaring import FastPath

_SMALL_TEAM = 32
_MOST_TRAYS = 32
_MOST_IN_TRAYS = 2**24  # 64 MB


def lookahead(spec: EpisodeSpec) -> int:
    """How early a broadcast splits by receiver. Early is faster, but takes M times the room.

    It also fixes the order in which graded rewards are summed, and so the last bit of a mean.
    """
    if spec.problem.n_agents > _SMALL_TEAM or OWN in spec.protocols:
        return 0
    return max(0, _MOST_TRAYS - 1 - 2 * spec.problem.jitter)


def tray_shape(spec: EpisodeSpec) -> TrayShape:
    """Trays take single observations of 0 or 1, with no sender, and are emptied once a slot."""
    problem = spec.problem
    n_agents = spec.problem.n_agents
    is_plain = spec.protocols <= {"immediate", "none"} and not spec.has_hooks
    is_plain = is_plain and not spec.by_sender and problem.allows(FastPath.PLAIN_DELIVERY)
    if not (spec.has_traffic and is_plain and n_agents * problem.n_arms < 2**31):
        return TrayShape()
    n_trays = min(_MOST_TRAYS, 2 ** (lookahead(spec) + 2 * problem.jitter).bit_length())
    if isinstance(problem.delay, int) and problem.allows(FastPath.ONE_ARRIVAL):
        return TrayShape(n_trays, n_agents, is_for_all=True, n_arms=problem.n_arms)
    return TrayShape(n_trays, min(2 * n_agents**2, _MOST_IN_TRAYS // n_trays))


def longest_wait(spec: EpisodeSpec) -> int:
    """Before any extra delay, which has no bound."""
    return longest_delay(spec.problem) if spec.has_traffic else 0


def wheel_span(spec: EpisodeSpec) -> int:
    return spec.problem.horizon if spec.problem.extra_delay else longest_wait(spec)


def most_in_flight(spec: EpisodeSpec) -> tuple[int, int]:
    """The places for payloads and for deliveries that the protocols can need at once.

    The channel grows past a figure that is too low, so it costs only the early refusal.
    """
    problem = spec.problem
    longest = longest_wait(spec)
    protocols = spec.protocols - {"none", OWN}
    others = problem.n_agents - 1
    if longest == 0 or not protocols:
        return 0, 0
    most_local = problem.arms_per_agent or max(map(len, problem.local_arms or ()))

    def sent_within(slots: int) -> int:
        held_back = most_local if protocols & {"periodic", "on-demand"} else 0
        return most_decisions_within(problem, slots) + problem.n_agents * held_back

    n_payloads = n_deliveries = 0
    if "on-demand" in protocols:  # a pair has at most two messages on their way
        n_payloads = others * min(sent_within(longest + 1), problem.n_agents * most_local)
        n_deliveries = others * problem.n_agents
    if protocols != {"on-demand"}:
        early = lookahead(spec) + 2 * problem.jitter
        splits_at_once = any(spec.listeners) or problem.uptime is not None
        split_for = longest if splits_at_once else min(longest, early)
        n_payloads += sent_within(longest + 1)
        n_deliveries += sent_within(longest + 1)
        if split_for > 0:
            n_deliveries += others * sent_within(split_for + 1)
    return n_payloads, n_deliveries
