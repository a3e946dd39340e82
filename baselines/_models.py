"""What the sources of many published algorithms take for granted."""

from fccma2b_env.policy import Assumption

PLAIN_BANDIT = (
    Assumption.SHARED_MEANS
    | Assumption.NO_SERVERS
    | Assumption.NO_PAYOFF
    | Assumption.ANY_MESSAGES
    | Assumption.PROMPT_FEEDBACK
)
# Noise and attacks leave notes untouched, and so would flatter a rule whose notes hold rewards.
NO_DISTORTION = Assumption.NO_NOISE | Assumption.NO_ATTACKS
