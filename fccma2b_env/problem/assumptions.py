"""What theory and algorithms may take for granted. Each setting declares what it breaks."""

import enum


class Assumption(enum.Flag):
    """Something that holds in some problems. Combine several with `|`."""

    ALL_ARMS_LOCAL = enum.auto()
    EVERY_SLOT = enum.auto()
    ALWAYS_PRESENT = enum.auto()
    RELIABLE_LINKS = enum.auto()
    TWO_WAY_LINKS = enum.auto()
    KNOWN_DELAYS = enum.auto()
    BOUNDED_DELAYS = enum.auto()
    NO_NOISE = enum.auto()
    NO_ATTACKS = enum.auto()
    BOUNDED_REWARDS = enum.auto()
    STATIONARY = enum.auto()
    EXTERNAL_PULLS = enum.auto()
    SHARED_MEANS = enum.auto()
    NO_SERVERS = enum.auto()
    NO_PAYOFF = enum.auto()
    ANY_MESSAGES = enum.auto()
    FIXED_LINKS = enum.auto()
    PROMPT_FEEDBACK = enum.auto()


NOTHING = Assumption(0)
# A setting that breaks one of these makes another model.
OF_THE_MODEL = Assumption.SHARED_MEANS | Assumption.NO_SERVERS | Assumption.NO_PAYOFF
# One that breaks any other of these makes a variant of the paper's.
OF_THE_PAPER = (
    OF_THE_MODEL
    | Assumption.ALWAYS_PRESENT
    | Assumption.BOUNDED_DELAYS
    | Assumption.BOUNDED_REWARDS
    | Assumption.STATIONARY
    | Assumption.EXTERNAL_PULLS
    | Assumption.ANY_MESSAGES
    | Assumption.FIXED_LINKS
    | Assumption.PROMPT_FEEDBACK
)

IN_WORDS = {
    Assumption.ALL_ARMS_LOCAL: "every agent holds every arm",
    Assumption.EVERY_SLOT: "every agent decides in every slot",
    Assumption.ALWAYS_PRESENT: "every agent is there throughout",
    Assumption.RELIABLE_LINKS: "every message arrives",
    Assumption.TWO_WAY_LINKS: "links carry messages both ways",
    Assumption.KNOWN_DELAYS: "every message takes a known time",
    Assumption.BOUNDED_DELAYS: "delays are bounded",
    Assumption.NO_NOISE: "no noise is added to what agents share",
    Assumption.NO_ATTACKS: "the engine attacks no agent's messages",
    Assumption.BOUNDED_REWARDS: "rewards lie between 0 and 1",
    Assumption.STATIONARY: "the means never change",
    Assumption.EXTERNAL_PULLS: "an external pull earns its reward",
    Assumption.SHARED_MEANS: "all agents have the same means",
    Assumption.NO_SERVERS: "no agent is a server",
    Assumption.NO_PAYOFF: "the problem has no payoff",
    Assumption.ANY_MESSAGES: "the channel carries any message",
    Assumption.FIXED_LINKS: "links are always up",
    Assumption.PROMPT_FEEDBACK: "an agent observes its pull at once",
}
