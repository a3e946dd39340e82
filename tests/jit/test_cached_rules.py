"""A user's compiled rule or payoff is kept on disk, and is never stale."""

import json
import uuid

import numba
import numpy as np
import pytest
from helpers import python

from fccma2b_env import compiled_policy, evaluate
from fccma2b_env.jit import cache
from fccma2b_env.jit.dispatchers import Kernel
from fccma2b_env.policy import compiled_helper

# Each rule pulls arm ARM by another way. NEW is a number that no earlier test has compiled.
RULES = """
import builtins, collections, enum, json, math
import numba, numpy as np
import constants, statistics
from constants import imported_helper
from fccma2b_env import compiled_payoff, compiled_policy, evaluate
from fccma2b_env.policy import compiled_helper

CONSTANT = ARM
TABLE = np.array([0, ARM])
LARGE = np.full(200_000, ARM)
PAIR = collections.namedtuple("Pair", "first second")(0, ARM)
builtins.IN_BUILTINS = math.in_a_library = ARM

class Arm(enum.IntEnum):
    CHOSEN = ARM

@compiled_helper
def helper():
    return ARM

@numba.njit(cache=True)
def jitted():
    return constants.CONSTANT

def overloaded():
    pass

@numba.extending.overload(overloaded)
def _():
    arm = int(open("arm.txt").read())
    return lambda: arm

@compiled_helper
def even(number):
    if number == 0:
        return CONSTANT
    return odd(number - 1)

@compiled_helper
def odd(number):
    if number == 0:
        return 0
    return even(number - 1)

@compiled_helper
def read(module):
    return module.CONSTANT

def closure(arm):
    return lambda self, view: min(arm, NEW)

ways = {
    "literal": lambda self, view: min(ARM, NEW),
    "constant": lambda self, view: min(CONSTANT, NEW),
    "helper": lambda self, view: min(helper(), NEW),
    "jitted helper": lambda self, view: min(jitted(), NEW),
    "closure": closure(ARM),
    "imported module": lambda self, view: min(constants.CONSTANT, NEW),
    "module as an argument": lambda self, view: min(read(constants), NEW),
    "module by getattr": lambda self, view: min(getattr(constants, "CONSTANT"), NEW),
    "imported helper": lambda self, view: min(imported_helper(), NEW),
    "module with a library's name": lambda self, view: min(statistics.CONSTANT, NEW),
    "global array": lambda self, view: min(TABLE[1], NEW),
    "named tuple": lambda self, view: min(PAIR.second, NEW),
    "value in a library": lambda self, view: min(math.in_a_library, NEW),
    "value in builtins": lambda self, view: min(IN_BUILTINS, NEW),
    "large array": lambda self, view: min(LARGE[view.slot], NEW),
    "enum": lambda self, view: min(Arm.CHOSEN.value, NEW),
    "overload": lambda self, view: min(overloaded(), NEW),
    "recursion": lambda self, view: min(even(2 * view.slot), NEW),
    "extension": lambda self, view: min(view.counts.extended(), NEW),
}

@compiled_payoff
class Toll:
    def pay(self, world):
        world.regrets[0] = min(CONSTANT, NEW) / 4

def played(policy, **settings):
    with numba.core.event.install_recorder("numba:compile") as recorded:
        result = evaluate(policy, means=[1, 0.75, 0.5], n_agents=1, horizon=4, runs=1, **settings)
    return result.regret[0], bool(recorded.buffer)

outcomes = {"payoff": played("random", payoff=Toll)}
for way, choose in ways.items():
    if way == "extension":
        @numba.extending.overload_method(numba.types.Array, "extended")
        def _(array):
            return lambda array: ARM
    outcomes[way] = played(compiled_policy(type("Rule", (), {"choose": choose})))
print(json.dumps(outcomes))
"""
CONSTANTS = """
import numba
CONSTANT = ARM
@numba.njit
def imported_helper():
    return CONSTANT
"""
NOT_KEPT = {"large array", "enum", "overload", "recursion", "extension"}


@pytest.mark.slow
def test_a_second_process_compiles_only_what_has_changed_or_cannot_be_known(tmp_path):
    new = str(uuid.uuid4().int % 10**15 + 10)

    def play(arm):
        for name in ("constants.py", "statistics.py"):
            (tmp_path / name).write_text(CONSTANTS.replace("ARM", arm))
        (tmp_path / "arm.txt").write_text(arm)
        outcomes = json.loads(python(RULES.replace("ARM", arm).replace("NEW", new), tmp_path))
        regrets = {way: regret for way, (regret, _) in outcomes.items()}
        assert regrets == dict.fromkeys(outcomes, int(arm))
        return {way for way, (_, has_compiled) in outcomes.items() if has_compiled}

    all_ways = play("1")
    assert len(all_ways) == 20
    assert play("1") == NOT_KEPT
    assert play("2") == all_ways


@pytest.mark.slow
def test_the_same_rule_in_another_file_does_not_import_the_first(tmp_path):
    rule = f"""
import fccma2b_env
print(__name__)
@fccma2b_env.compiled_policy
class Rule:
    def choose(self, view):
        return min(view.counts.argmin(), {uuid.uuid4().int % 10**15 + 10})
fccma2b_env.evaluate(Rule, horizon=1, runs=1)
"""
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").write_text(rule)
        assert python(f"import {name}", tmp_path) == name


def test_the_rules_that_were_used_longest_ago_leave_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_RULES", 2)
    for digest in ("first", "second", "first", "third"):
        rule = Kernel(lambda: 0, {})
        cache.keep_on_disk(rule, digest)
        rule()
    assert {file.name.split(".")[0] for file in tmp_path.rglob("*.nb?")} == {
        "rule-first",
        "rule-third",
    }


@compiled_helper
def show(values):
    print(values)


def test_a_helper_can_print_an_array(capsys):
    @compiled_policy
    class Printer:
        def choose(self, view):
            show(np.arange(3))
            return 0

    evaluate(Printer, n_agents=1, horizon=1, runs=1)
    assert "[0 1 2]" in capsys.readouterr().out
