"""A policy and a payoff of a user's, as the stored studies name them."""


class Greedy:
    def __init__(self, context, epsilon=0.1):
        self.context, self.epsilon = context, epsilon

    def act(self, observation):
        self.context.record("looks", observation["counts"].sum())
        if self.context.rng.random() < self.epsilon:
            return self.context.rng.integers(self.context.n_arms)
        return observation["means"].argmax()


class Toll:
    def pay(self, world):
        world.regrets[world.arms == 0] += 0.125
