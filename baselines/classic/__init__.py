"""Classic single-agent rules, on the observations that the team shares."""
