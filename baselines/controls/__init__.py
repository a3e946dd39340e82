"""The floor, the ceiling, and a team that does not cooperate."""
