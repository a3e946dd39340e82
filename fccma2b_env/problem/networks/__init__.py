"""Routing problems from network topologies."""
