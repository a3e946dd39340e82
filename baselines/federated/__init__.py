"""Algorithms for agents with their own means."""
