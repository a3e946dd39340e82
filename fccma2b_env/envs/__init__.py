"""Thin adapters on the engine: PettingZoo, Gymnasium and vector forms."""
