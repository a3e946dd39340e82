"""A Gymnasium spec that survives JSON, as libraries of recorded episodes need."""

import dataclasses
from typing import Any

from gymnasium.envs.registration import EnvSpec

from fccma2b_env.problem import payoff_setting
from fccma2b_env.problem.json_form import as_json
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.settings import SETTINGS
from fccma2b_env.problem.tasks import options_of


class ProblemSpec(EnvSpec):
    """In JSON, the problem and any settings become one table of plain values."""

    def to_json(self) -> str:
        settings = {name: value for name, value in self.kwargs.items() if name in SETTINGS}
        given_channel = as_problem(self.kwargs.get("problem")).channel
        if settings.get("channel", given_channel) != "symbols":  # then it is the action's
            settings.pop("n_symbols", None)
        others: dict[str, Any] = {n: v for n, v in self.kwargs.items() if n not in settings}
        teammates = others.get("teammates", [])
        members = teammates if isinstance(teammates, list | tuple) else [teammates]
        if not all(isinstance(member, str) for member in members):
            raise ValueError(
                "This spec cannot be written as JSON, which would lose its teammates. Give them by "
                "their registered names, such as 'aae-lcb'."
            )
        if settings or not isinstance(others.get("problem"), str | None):
            given = as_problem(others.get("problem"), **settings).as_data
            if "payoff" in given and given["payoff"]["use"] not in payoff_setting.registered():
                raise ValueError(
                    "This spec cannot be written as JSON, which would lose its payoff. Only one "
                    "with a registered name, such as 'collisions', can be made again from that."
                )
            # The name goes, and with it the options that it brings.
            brought = options_of(others.get("problem"))._asdict()
            others |= {name: own for name, own in brought.items() if others.get(name) is None}
            others["problem"] = as_json(given, None)
        return EnvSpec.to_json(dataclasses.replace(self, kwargs=others))


def as_problem_spec(spec: EnvSpec) -> ProblemSpec:
    fields = (field.name for field in dataclasses.fields(spec) if field.init)
    return ProblemSpec(**{name: getattr(spec, name) for name in fields})
