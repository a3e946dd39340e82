"""Every use of Numba's internals. Nothing here knows of bandits."""
