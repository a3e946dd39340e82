"""Algorithms for agents that collide on an arm."""
