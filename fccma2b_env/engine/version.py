"""The version of the model's rules, under which stored runs are filed.

Raise it with any change to what a seed plays, which `tests/test_release.py` would show. A comment,
a move or a faster path changes no run, and so costs none.
"""

RULES_VERSION = 2
