"""Problems from users' files: `from_table` and `from_network`."""
