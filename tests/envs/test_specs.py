"""The spec from which Gymnasium makes an environment again."""

import functools

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import baselines


def test_a_spec_keeps_its_teammates_or_is_not_written():
    make = functools.partial(gymnasium.make, "fccma2b/small-v0")
    spec = EnvSpec.from_json(make(teammates=["imed", "random"]).spec.to_json())
    assert spec.kwargs["teammates"] == ["imed", "random"]
    for teammates in (baselines.AAELCB(alpha=0.1), ["imed", baselines.AAELCB()]):
        with pytest.raises(ValueError, match="would lose its teammates"):
            make(teammates=teammates).spec.to_json()
