"""Scoring a policy: `evaluate`, its `Result`, and the workers that play its runs."""
