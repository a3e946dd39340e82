"""Short policies that show what three of the tasks ask for: symbols, coordination and memory."""
