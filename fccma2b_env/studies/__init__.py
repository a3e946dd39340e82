"""Studies: what to compare, running it, and the folder that keeps the results."""
