"""The version of the model's rules, under which stored runs are filed.

Raise it with any change to what a seed plays, which `tests/release/test_release.py` would show. A comment,
a move or a faster path changes no run, and so costs none.
"""

MODEL_VERSION = 2
