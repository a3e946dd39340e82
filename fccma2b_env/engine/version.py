"""The version of the model's rules, under which stored runs are filed.

Raise it with any change to what a seed plays, which the tests in `tests/release` would show.
"""

MODEL_VERSION = 2
