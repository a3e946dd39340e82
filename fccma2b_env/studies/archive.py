"""An archive: one file with the runs of a study's baselines, small enough to ship.

It holds each run's totals, and each curve's statistics over the runs. All else is played again
when it is first read. The file is an `.npz` without pickles, compressed as a whole by xz.
"""

import io
import json
import lzma
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.definitions import ANSWER_METRICS, METRICS
from fccma2b_env.metrics.runs import BY_NAME, TOTAL, Runs
from fccma2b_env.metrics.statistics import Sample
from fccma2b_env.problem.seeds import run_seeds

_EXACT = ("regret", "honest_regret", "random_regret", "cost", "messages", "numbers", "hops")
_WORST_AGENT = "worst_agent_regret"  # kept to seven digits, which saves a fifth of the file
_CURVES = tuple(metric.curve for metric in METRICS.values() if metric.curve)
_LEFT_OUT = {
    "agent_regret",
    "pulls",
    "earned",
    "answers",
    "answer_slots",
    *BY_NAME,
    *ANSWER_METRICS,
}
# In a plane, neither a byte's place nor the byte before it says much about it.
_PACKING = {"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "lc": 0, "pb": 0}
_BITS_OF_A_BAND = 7  # of the 23 in a float's fraction; enough to draw it


class Entry(NamedTuple):
    """The runs of one baseline at one point.

    Attributes:
        facts: Its `label`, its `seed`, the `looks` at which it could have stopped, and the `trials`
            of its tuning, as in `study.json`.
    """

    facts: dict[str, Any]
    arrays: dict[str, Any]

    @classmethod
    def of(cls, runs: Runs, **facts: Any) -> Self:
        arrays = {name: getattr(runs, name) for name in (*_EXACT, "slots")}
        if runs._may_be_negative:
            arrays["regret_fell"] = runs.regret_fell
        arrays[_WORST_AGENT] = runs.worst_agent_regret.astype(np.float32)
        for curve in _CURVES:
            _, mean, variance, third_moment, least, most = runs._curve_sample(curve)
            arrays[curve] = mean.astype(np.float32)
            spreads = np.sqrt(variance), np.cbrt(third_moment), mean - least, most - mean
            arrays[f"{curve}_spreads"] = _rounded(np.concatenate(spreads))
        return cls(facts, arrays)

    def curve_sample(self, curve: str) -> Sample:
        mean = self.arrays[curve].astype(np.float64)
        deviation, skewed, below, above = (
            self.arrays[f"{curve}_spreads"].reshape(4, -1).astype(float)
        )
        size = len(self.arrays["regret"])
        return Sample(size, mean, deviation**2, skewed**3, mean - below, mean + above)


def _rounded(values: np.ndarray) -> np.ndarray:
    fractions, exponents = np.frexp(values)
    scale = 2.0 ** (_BITS_OF_A_BAND + 1)
    return np.ldexp(np.round(fractions * scale) / scale, exponents).astype(np.float32)


@dataclass
class Archive:
    """Some entries, each under a digest of all that its study says of it.

    Attributes:
        labels: The policies of the study. Any other is a challenger.
        code: A digest of the code that last played some runs of every entry, and got the same.
    """

    labels: list[str] = field(default_factory=list)
    code: str = ""
    entries: dict[str, Entry] = field(default_factory=dict)

    def as_bytes(self) -> bytes:
        """Each array's bytes stand in planes, first bytes first, which packs better."""
        planes = {}
        described = {}
        for key, entry in self.entries.items():
            types = {name: array.dtype.newbyteorder("<") for name, array in entry.arrays.items()}
            described[key] = {"facts": entry.facts, "types": {n: t.str for n, t in types.items()}}
            for name, array in entry.arrays.items():
                items = np.array(array, types[name]).view(np.uint8).reshape(len(array), -1)
                planes[f"{key}/{name}"] = items.T.copy()
        index = json.dumps({"labels": self.labels, "code": self.code, "entries": described})
        np.savez(buffer := io.BytesIO(), index=np.frombuffer(index.encode(), np.uint8), **planes)  # type: ignore[arg-type]
        return lzma.compress(buffer.getvalue(), filters=[_PACKING])

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(io.BytesIO(lzma.decompress(path.read_bytes()))) as saved:
                index = json.loads(saved["index"].tobytes())
                entries = {key: _entry(saved, key, **own) for key, own in index["entries"].items()}
        except (lzma.LZMAError, KeyError, ValueError):
            raise ValueError(f"{path} is damaged.") from None
        return cls(index["labels"], index["code"], entries)


def _entry(saved: Any, key: str, facts: dict[str, Any], types: dict[str, str]) -> Entry:
    arrays = {
        name: saved[f"{key}/{name}"].T.copy().view(own).ravel() for name, own in types.items()
    }
    return Entry(facts, arrays)


def _replayed(name: str) -> Any:
    return property(lambda result: getattr(result._whole(), name))


class ArchivedResult(Result):
    """An entry's runs. Reading an array that the entry lacks plays them all again, once."""

    __slots__ = ("_entry", "_play", "_played")
    _entry: Entry
    _play: Callable[[], Result]

    agent_regret, pulls, records = map(_replayed, ("agent_regret", "pulls", "records"))
    earned, totals, random_totals = map(_replayed, ("earned", "totals", "random_totals"))
    answers, answer_slots = map(_replayed, ("answers", "answer_slots"))
    simple_regret, wrong, last_answer_slot = map(_replayed, ANSWER_METRICS)
    regret_curve = _replayed("regret_curve")
    message_curve = _replayed("message_curve")
    worst_agent_curve = _replayed("worst_agent_curve")

    def __init__(self, entry: Entry, play: Callable[[], Result]) -> None:
        seeds = run_seeds(entry.facts["seed"], len(entry.arrays["regret"]))
        vars(self).update({name: entry.arrays[name] for name in (*_EXACT, "slots")}, seeds=seeds)
        vars(self)["regret_fell"] = entry.arrays.get("regret_fell", np.full(len(seeds), False))
        self._entry = entry
        self._play = play

    @property
    def worst_agent_regret(self) -> np.ndarray:
        return self._entry.arrays[_WORST_AGENT].astype(np.float64)

    def _has(self, array: str) -> bool:
        return array not in _LEFT_OUT and not array.startswith(TOTAL)

    def _curve_sample(self, curve: str) -> Sample:
        return self._entry.curve_sample(curve)

    def _holds(self, runs: Runs) -> bool:
        rows = {seed: row for row, seed in enumerate(self.seeds.tolist())}
        order = [rows[seed] for seed in runs.seeds.tolist()]
        theirs = {name: getattr(runs, name) for name in _EXACT if name != "random_regret"}
        theirs[_WORST_AGENT] = runs.worst_agent_regret.astype(np.float32)
        return all(
            np.array_equal(self._entry.arrays[name][order], own) for name, own in theirs.items()
        )

    def _whole(self) -> Result:
        if not hasattr(self, "_played"):
            played = self._play()
            if not self._holds(played):
                raise RuntimeError(
                    "These shipped runs come out otherwise here, so their other arrays cannot be "
                    "had. Run the study again with --play-baselines."
                )
            self._played = played
        return self._played

    def __reduce__(self) -> Any:
        """A pickle holds every array, so that it needs no archive."""
        return (
            object.__new__,
            (Result,),
            self._whole()._named(getattr(self, "_label", "policy")).__getstate__(),
        )
