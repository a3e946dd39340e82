"""Algorithms for matching markets."""
