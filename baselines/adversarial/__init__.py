"""Algorithms for adversarial rewards."""
