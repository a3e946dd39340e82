"""A study as its author writes it: in a TOML file or in Python."""

import contextlib
import dataclasses
import io
import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fccma2b_env.metrics.definitions import MAX_WRONG
from fccma2b_env.metrics.stopping import FEWEST_RUNS, TUNING_RUNS
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_STUDY_BYTES, MAX_STUDY_DEPTH, size_text
from fccma2b_env.readers.files import encoding_of
from fccma2b_env.readers.notes import Notes

BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
BUILT_IN = {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.toml"))}
DEFAULT_POLICIES = ("aae-lcb", "aae-aae", "co-ucb", "random")
# Those are cautious, so a policy that is added to them on the command line meets these too.
STRONG_RIVALS: dict[str, Any] = {
    "aae-lcb-tuned": {"use": "aae-lcb", "tune": {"alpha": [0.001, 0.005, 0.02, 0.06, 0.2, 0.6, 2]}},
    "thompson": {},
    "near-far": {},
}


@dataclass(frozen=True, kw_only=True)
class Study:
    """Every policy, on every case, at every point of the sweep. The fields are a study file's keys.

    Attributes:
        problem: A `Problem`, a scenario's name, or a mapping of settings.
        policies: By label: a policy, a name, or a mapping of parameters with an optional `use`,
            `sharing`, and `tune`, which lists values to choose among by parameter.
            A list stands for its members under their own names.
        cases: By name: settings and parameters that are changed together, or a whole problem.
        sweep: Lists of values, by problem setting, by parameter, or by "label.parameter".
        runs: Episodes for each policy at each point, on the same seeds. With a `precision` it is
            the most, and 10,000 by default. With neither, each plays to a precision of 0.25: at
            least 20 runs, and at most 1,000 or about 50 million decisions.
        seed: The seed from which those are derived.
        title: The heading of the report.
        ranked: Also rank the policies by their geometric mean over the points, of the regret plus
            any cost of messages. With a list of metrics, by the first of those, and at each point
            by all. Tuning goes by the same metric.
        max_wrong: By "last_answer_slot", a policy is ranked only if its share of wrong answers may
            be this or less.
        checkpoints: Where the curves are read, as for `evaluate`.
        tuning_runs: Episodes for each candidate of a `tune`, on other seeds.
        precision: Each policy at each point stops once the safe interval of its regret is within
            this share of its mean, as in 0.25.
        min_runs: With a `precision`, none stops before this many runs.
        run_caps: By label: the most runs of a slow policy, where `runs` would take too long.
        archive: A file of the baselines' runs, beside the study file or in the package. A policy
            that the archive's study lacks is a challenger, and plays until its place is decided.
        challenger_runs: The most runs of a challenger, within `runs`.
        keep_source: Copy the study file and your code into the result folder, which otherwise has
            only their digests.
        folder: Where relative paths start.
        file: The study file that was read, if any.
    """

    problem: Any = field(default_factory=dict)
    policies: Any = DEFAULT_POLICIES
    cases: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Any] = field(default_factory=dict)
    runs: int | None = None
    seed: int = 0
    title: str = "Study"
    ranked: bool | Sequence[str] = False
    max_wrong: float = MAX_WRONG
    checkpoints: Any = "even"
    tuning_runs: int = TUNING_RUNS
    precision: float | None = None
    min_runs: int = FEWEST_RUNS
    run_caps: Mapping[str, int] = field(default_factory=dict)
    archive: str | None = None
    challenger_runs: int = 1_000
    keep_source: bool = False
    folder: Path = Path()
    file: Path | None = field(default=None, compare=False, repr=False)

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """Read a study file, or a built-in study by its name."""
        path = BUILT_IN.get(source) if isinstance(source, str) else None
        path = path or Path(source)
        if not path.is_file():
            if path.suffix or len(path.parts) > 1:
                raise FileNotFoundError(f"There is no study file {path}.")
            from fccma2b_env.problem.scenarios import SCENARIOS

            name = checks.choice("study or scenario", str(source), [*BUILT_IN, *SCENARIOS])
            return cls(problem=name, title=name)
        keys = _read_toml(path)
        valid = [own.name for own in dataclasses.fields(cls) if own.name not in ("folder", "file")]
        for key in keys:
            if key not in valid:
                raise ValueError(f"{path}: {checks.unknown('key', key, valid)}")
        keys.setdefault("title", path.stem)
        return cls(**keys, folder=path.parent, file=path)


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_STUDY_BYTES:
        raise ValueError(f"{path} passes the limit of {size_text(MAX_STUDY_BYTES)} for a study.")
    raw = path.read_bytes()
    notes = Notes()
    encoding = encoding_of(path, raw, None, "TOML, in UTF-8", notes)
    text = io.TextIOWrapper(io.BytesIO(raw), encoding).read().removeprefix("\ufeff")
    if not encoding.lower().startswith(("utf", "ascii")):
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be.")
    if _depth(text) > MAX_STUDY_DEPTH:
        raise ValueError(f"{path} passes the limit of {MAX_STUDY_DEPTH} levels of nesting.")
    try:
        keys = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = ""
        if path.suffix != ".toml":
            hint = " A table goes after --data, and a network after --graph."
        raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from None
    if not keys:
        raise ValueError(f"{path} is empty. A study file has [problem] and [policies] tables.")
    return keys


def _depth(toml: str) -> int:
    """Of brackets, or of the parts of a dotted key. The parser is slow, or fails, on deep ones."""
    bare = re.sub(
        r"""(?s)\"{3}.*?\"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*""", "", toml
    )
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", bare))
    dots = (part.count(".") for part in re.split(r"[\n,=]", bare))
    return max(itertools.chain(itertools.accumulate(steps), dots))


@contextlib.contextmanager
def mistakes_at(place: str) -> Iterator[None]:
    """Say where in the study a mistake stands."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not place:
            raise
        raise ValueError(f"{place}: {error}") from error
