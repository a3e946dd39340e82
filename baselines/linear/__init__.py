"""Algorithms for linear rewards."""
