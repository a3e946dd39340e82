"""A gossip algorithm: now and then, tell one neighbour all that you have seen."""

from typing import Any

import numpy as np

import fccma2b_env
from baselines import COUCB
from fccma2b_env.policy import Context, Message

ASK = 0  # the kind of our one note


class Gossip:
    """UCB on what it knows. As its decisions grow by a fifth, it swaps news with a neighbour."""

    sharing = "own"  # the engine sends nothing for this agent

    def __init__(self, context: Context) -> None:
        self.context = context
        self.n_decisions = 0
        self.next_chat = 1.0

    def act(self, observation: Any) -> int:
        level = 0.25 * np.log(1 + observation["slot"][0])
        bounds = observation["means"] + np.sqrt(level / (observation["counts"] + 1e-9))
        return int(bounds.argmax())

    def after_pull(self, observation: Any) -> None:
        self.n_decisions += 1
        if self.n_decisions >= self.next_chat:
            self.next_chat *= 1.2
            neighbour = self.context.rng.choice(self.context.neighbours)
            self.context.share(to=neighbour)
            self.context.send(kind=ASK, to=neighbour)

    def on_message(self, message: Message, observation: Any) -> None:
        if message.kind == ASK:
            self.context.share(to=message.sender)


problem = fccma2b_env.Problem(n_arms=10, arms_per_agent=10, n_agents=6, horizon=1_000, loss=0.1)
policies = {
    "gossip": Gossip,
    "share everything": COUCB(alpha=0.5),
    "share nothing": fccma2b_env.with_sharing(COUCB(alpha=0.5), "none"),
}
for name, policy in policies.items():
    result = fccma2b_env.evaluate(policy, problem, runs=10)
    print(f"{name:17} regret {result.regret.mean():4.0f}, {result.messages.mean():6,.0f} messages")
