"""What each command does."""

import contextlib
import dataclasses
import inspect
import json
import os
import shlex
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fccma2b_env._start import leave_quietly
from fccma2b_env.cli.console import (
    MOST_ROWS,
    TerminalProgress,
    console,
    say,
    show_table,
    warn,
    wrapped,
)
from fccma2b_env.cli.summaries import show_plan, show_results
from fccma2b_env.evaluation.guards import Caution
from fccma2b_env.evaluation.user_code import importing_afresh
from fccma2b_env.policy.registry import load_registered, registered
from fccma2b_env.problem import checks
from fccma2b_env.problem.scenarios import SCENARIOS
from fccma2b_env.reports import sentences
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.reports.formats import as_csv, file_name, readable
from fccma2b_env.studies.results import StudyResults, load_results
from fccma2b_env.studies.run import FAILURES, run_plan
from fccma2b_env.studies.store import home_of, move_aside, next_in_history, write_atomically
from fccma2b_env.studies.study import BUILT_IN, Study
from fccma2b_env.studies.study_plan import StudyPlan, make_plan

_OTHERS = "From other packages"


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            "--scheduler needs Dask. Install the package with its dask extra."
        ) from None
    try:
        client = Client(address, timeout=10)
    except OSError:
        raise OSError(f"No Dask scheduler answers at {address}.") from None
    with client:
        if not client.nthreads():
            say("The cluster has no workers yet. The study starts when one joins.")
        yield client


def _as_typed(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _how_to_go_on(resumes: bool) -> str:
    words = ["fccma2b", *sys.argv[1:]]
    if resumes and "--resume" not in words:
        words.append("--resume")
    return f"To go on:\n{_as_typed(words)}"


@contextlib.contextmanager
def _stoppable(out: Path, takes_resume: bool = True) -> Iterator[TerminalProgress]:
    """After Ctrl-C or a failure, the last line is the command that continues."""
    if signal.getsignal(signal.SIGINT) is leave_quietly:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    progress = TerminalProgress()
    try:
        yield progress
    except KeyboardInterrupt:
        # Before the study has begun, --resume would bring back the runs of an earlier one.
        advice = _how_to_go_on(takes_resume and progress.has_begun)
        kept = wrapped(f"Stopped. Finished runs are kept in {out}.")
        print(kept, advice, sep="\n", file=sys.stderr, flush=True)
        if progress.is_compiling:
            os._exit(130)  # Python cannot shut down around a thread inside the compiler
        sys.exit(130)
    except Exception as error:
        if progress.has_begun:
            error.add_note(_how_to_go_on(takes_resume))
        raise


@contextlib.contextmanager
def _warnings_as_text() -> Iterator[None]:
    def show(message: Any, category: type[Warning], *where: Any) -> None:
        if issubclass(category, Caution):
            warn(message)
        else:
            usual(message, category, *where)

    with warnings.catch_warnings():
        usual, warnings.showwarning = warnings.showwarning, show  # type: ignore[assignment]
        yield


class Playing(NamedTuple):
    """The flags of `run` that change no result."""

    workers: int | None
    scheduler: str | None
    play_baselines: bool
    resume: bool
    keep_source: bool


def _play(plan: StudyPlan, out: Path, how: Playing, progress: TerminalProgress) -> StudyResults:
    plan = dataclasses.replace(
        plan,
        archive=None if how.play_baselines else plan.archive,
        keep_source=plan.keep_source or how.keep_source,
        resume=how.resume,
    )
    show_plan(plan)
    with _cluster(how.scheduler) as client, progress:
        results, failures = run_plan(plan, out, how.workers, client, progress)
    show_results(results)

    from fccma2b_env.reports import look, plots

    with look.house_style():
        figure = plots.overview(results)
        write_atomically(out / "regret.png", look.as_bytes(figure, "png"))
    more = _as_typed(["fccma2b", "report", str(out)])
    say(f"\nWrote summary.csv and regret.png into {out}. For more:")
    console.print(more)
    if failures:
        raise RuntimeError("\n".join([*failures, f"See {out / FAILURES}."]))
    return results


@importing_afresh()
def run(study: Study, overrides: dict[str, Any], out: Path, how: Playing) -> None:
    with _stoppable(out) as progress, _warnings_as_text():
        with warnings.catch_warnings():
            # The readers put the same words in the problem's notes, which are printed next.
            warnings.filterwarnings("ignore", category=UserWarning, module="fccma2b_env")
            plan = make_plan(study, overrides)
        _play(plan, out, how, progress)


@importing_afresh()
def run_again(folder: Path, out: Path, how: Playing, is_trusted: bool) -> None:
    from fccma2b_env.studies.replay import disagreements, stored_plan, uncompared

    if out.resolve() in (folder.resolve(), home_of(folder).resolve()):
        raise ValueError(f"To play {folder} again, give --out another folder.")
    stored = _opened(folder)
    with _stoppable(out) as progress, _warnings_as_text():
        played = _play(stored_plan(folder, stored.study, is_trusted), out, how, progress)
    if differing := disagreements(stored, played):
        raise RuntimeError(
            f"The results differ from {folder}'s for {sentences.listed(differing, 8)}."
        )
    lacking = uncompared(stored)
    if lacking:
        say(f"{folder} has no run of {sentences.listed(lacking, 8)} to compare with.")
    if any(job.result for job in stored._jobs):
        which = "The other results" if lacking else "The results"
        say(f"{which} agree with {folder}'s, in each run's regret and messages.")


@importing_afresh()
def score(
    name: str,
    spec_of: Callable[[str, str, int], Any],
    tasks: list[str] | None,
    seeds: list[str],
    runs: int,
    steps: list[int],
    workers: int | None,
    out: Path,
) -> None:
    import loky

    from fccma2b_env.studies.score import as_marl_eval, score_method, score_rows

    workers = checks.whole("workers", loky.cpu_count() if workers is None else workers, 1)
    scores = []
    with _warnings_as_text():
        for own in score_method(spec_of, tasks, seeds, steps, runs, workers):
            say(f"Played {own.task}.")
            scores.append(own)
    rows = score_rows(scores)
    show_table(readable(rows), name)
    files = {
        "scores.csv": as_csv(rows),
        "marl-eval.json": json.dumps(as_marl_eval(name, scores, steps)),
    }
    if any((out / file).exists() for file in files):
        earlier = next_in_history(out)
        move_aside(out, files, earlier)
        say(f"The folder's earlier scores are kept in {earlier}.")
    for file, text in files.items():
        write_atomically(out / file, text)
    say(
        f"The intervals and verdicts cover the variation among the {len(seeds)} training seeds, "
        f"and among the episodes.\nWrote {out / 'scores.csv'} and {out / 'marl-eval.json'}."
    )


def _first_line(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n")[0]


def _policy_row(name: str) -> tuple[str, dict[str, str]]:
    """With the model that it is for."""
    try:
        policy = load_registered(name)
    except Exception as error:  # another package's broken entry must not hide the rest
        return _OTHERS, {"name": name, "what it is": f"Cannot be loaded: {error}"}
    fields = dataclasses.fields(policy) if dataclasses.is_dataclass(policy) else ()
    parameters = ", ".join(f"{field.name}={field.default}" for field in fields)
    description = _first_line(policy) + (f" ({parameters})" if parameters else "")
    model = _OTHERS
    if registered()[name].module == "baselines":
        model = getattr(policy, "_model", "The paper's model")
    return model, {"name": name, "what it is": description}


def list_names() -> None:
    by_model: dict[str, list[dict[str, str]]] = {"The paper's model": []}
    for model, row in map(_policy_row, registered()):
        by_model.setdefault(model, []).append(row)
    for model, rows in by_model.items():
        if rows:
            show_table(rows, f"Policies: {model[0].lower()}{model[1:]}")
    show_table(
        [{"name": name, "what it is": _first_line(make)} for name, make in SCENARIOS.items()],
        "Scenarios",
    )
    show_table(
        [{"name": name, "what it is": Study.load(name).title} for name in BUILT_IN],
        "Built-in studies",
    )


def _opened(folder: Path) -> StudyResults:
    with warnings.catch_warnings(record=True) as damage:
        warnings.simplefilter("always")
        results = load_results(folder)
    for warning in damage:
        warn(warning.message)
    return results


def report(folder: Path, style: str | None, **look: Any) -> None:
    import matplotlib.style

    results = _opened(folder)
    with matplotlib.style.context(style or {}):
        page = results.report(**look)
    if not results.is_complete:
        say("These results are partial. Each row says how many runs it rests on.")
    say(f"Wrote {page}, with its figures and tables beside it.")


@importing_afresh()
def trace(
    folder: Path,
    which: dict[str, Any],
    narrowing: dict[str, Any],
    out: Path | None,
    is_trusted: bool,
) -> None:
    from matplotlib.figure import Figure

    from fccma2b_env.reports import look
    from fccma2b_env.studies.replay import chosen_run, retrace

    results = _opened(folder)
    chosen = chosen_run(results, **which)
    name = f"{chosen.job.policy}, {point_name(chosen.job.values)}".removesuffix(", ")
    say(f"{name}: run {chosen.number}, seed {chosen.seed}, regret {chosen.regret:,.1f}")
    traced = retrace(folder, results, chosen, is_trusted, **narrowing)
    show_table(readable(traced._agent_rows()[:MOST_ROWS]))
    stem = file_name(name.replace(" = ", "="))
    out = out or folder / "traces" / f"{stem}-run-{chosen.number}.png"
    with look.house_style():
        figure = traced.plot(Figure(figsize=(9, 8), layout="constrained"))
        write_atomically(out, look.as_bytes(figure, out.suffix[1:] or "png"))
    say(f"\nWrote {out}.")


def reproduce(out: Path, runs: int | None, workers: int | None) -> None:
    from fccma2b_env.studies.appendix import reproduce_all

    with _stoppable(out, takes_resume=False) as progress, progress:
        findings = reproduce_all(out, runs, workers, progress)
    for finding in findings:
        show_table(readable(finding.rows), finding.title)
        say(finding.verdict)
    say(f"\nWrote the figures and tables into {out}.")
