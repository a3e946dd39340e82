"""Notes cannot escape noise or an attack."""

import pytest
from speakers import Notes

from fccma2b_env import (
    Problem,
    compiled_policy,
    evaluate,
    parallel_env,
)
from fccma2b_env.policy import send

TWO = Problem(means=[1, 0], n_agents=2, horizon=5)


@compiled_policy
class CompiledNotes:
    sharing = "own"

    def choose(self, view):
        return 0

    def after_pull(self, view):
        send(view, 0, 0, (view.last_reward, view.index))

    def on_message(self, message, view):
        if message.values[0] != 1.0 or message.values[1] != message.sender:
            raise ValueError("A tuple of a float and an int arrived changed.")


@pytest.mark.parametrize("policy", [Notes, CompiledNotes])
def test_notes_that_would_escape_noise_or_an_attack_are_refused(policy):
    problem = TWO.replace(arms_per_agent=2)
    assert evaluate(policy, problem, malicious={1: "own"}, runs=2).messages.all()
    with pytest.raises(ValueError, match=r"agent_1.* sent a note, but it is malicious"):
        evaluate(policy, problem, malicious={1: "flip"})
    with pytest.raises(ValueError, match="values, which would escape the noise"):
        evaluate(policy, problem, noise=1)


def test_a_symbol_passes_under_noise_but_not_from_a_liar():
    def first_step(**settings):
        env = parallel_env("signal-v0", periods=[1] * 4, **settings)
        env.reset(seed=0)
        env.step({name: [0, 1] for name in env.agents})
        return env.stats().messages

    assert first_step(noise=1) == 4 * 3
    with pytest.raises(ValueError, match="it is malicious"):
        first_step(malicious={2: "promote"})
