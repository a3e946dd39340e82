"""Algorithms that identify the best arm."""
