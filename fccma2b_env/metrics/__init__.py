"""What is measured in some runs, and the statistics of it."""
