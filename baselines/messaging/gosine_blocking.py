import numpy as np

from baselines.messaging.gosine import ASK, GosInE
from fccma2b_env.policy import NO_ARM, PerAgent, View, compiled_policy, random_below, send


@compiled_policy
class GosInEBlocking(GosInE):
    """GosInE that stops asking those whose recommendations were poor, for teams with liars.

    Phase p ends in slot p². If the arm recommended at the end of phase p − 1 is not the agent's
    most played in phase p, it does not ask that agent again through phase p².

    Attributes:
        blocking_power: The 2 in the last p².
        asks_anyone: Ask any agent, as the paper does, and not only a neighbour.

    Source: Vial, Shakkottai and Srikant, "Robust Multi-Agent Multi-Armed Bandits", MobiHoc 2021,
    https://arxiv.org/abs/2007.03812
    """

    phase_power: float = 2.0
    blocking_power: float = 2.0
    asks_anyone: bool = False

    class State(GosInE.State):
        """Whom an agent asked last, and whom it has blocked."""

        adviser: int
        blocked_through: PerAgent[float]  # a phase

    def after_pull(self, view: View, state: State) -> None:  # type: ignore[override]
        if not state.phase_has_ended:
            return
        phase = state.n_phases
        if phase > 1 and state.advice != NO_ARM and state.advice != state.favourite:
            state.blocked_through[state.adviser] = float(phase) ** self.blocking_power
        state.advice = NO_ARM
        may_ask = np.full(view.n_agents, self.asks_anyone)
        may_ask[view.neighbours] = True
        may_ask[view.index] = False
        trusted = np.flatnonzero(may_ask & (state.blocked_through < phase))
        if len(trusted) > 0:
            state.adviser = trusted[random_below(view, len(trusted))]
            send(view, ASK, to=state.adviser)
