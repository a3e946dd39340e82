"""Policies at play in an episode: the run loop that `evaluate` and the forms share."""
