"""The `fccma2b` command. Each command imports what it needs, so that `--help` answers at once."""

import io
import os
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Compare cooperative bandit algorithms with asynchronous agents and constrained feedback.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


_Runs = Annotated[int | None, _option("Episodes for each policy at each point.", "N")]
_Workers = Annotated[int | None, _option("Local processes; by default one per core.", "N")]
_Folder = Annotated[Path, typer.Argument(help="A result folder.", metavar="DIR")]
_Trust = Annotated[bool, _option("Execute whatever code the folder names.", "", "--trust")]
_Out = Annotated[Path | None, _option("The result folder; by default under ./results.", "DIR")]


@app.command()
def run(
    study: Annotated[
        str | None,
        typer.Argument(
            help="A study file, a built-in study, a scenario, or a result folder to play again.",
            show_default=False,
        ),
    ] = None,
    policy: Annotated[
        list[str] | None, _option("Add a policy. Repeatable.", "NAME|module:Object[,KEY=VALUE]...")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option("Fix a problem setting or a policy parameter. Repeatable.", "KEY=VALUE", "--set"),
    ] = None,
    case: Annotated[list[str] | None, _option("Play only this case. Repeatable.", "NAME")] = None,
    runs: _Runs = None,
    precision: Annotated[
        float | None, _option("Stop at this precision, as in 0.25. --runs is then the most.", "P")
    ] = None,
    seed: Annotated[int | None, _option("The seed of the runs' seeds.", "S")] = None,
    workers: _Workers = None,
    scheduler: Annotated[str | None, _option("Run on this Dask cluster.", "ADDRESS")] = None,
    out: _Out = None,
    play_baselines: Annotated[
        bool, _option("Play them here, and use no shipped runs.", "", "--play-baselines")
    ] = False,
    resume: Annotated[
        bool, _option("Reuse the stored runs of your own code too.", "", "--resume")
    ] = False,
    keep_source: Annotated[
        bool, _option("Copy the study file and your code into the folder.", "", "--keep-source")
    ] = False,
    trust: _Trust = False,
    data: Annotated[Path | None, _option("Take the arms from this table.", "FILE")] = None,
    arm: Annotated[list[str] | None, _option("The column of arms. Repeatable.", "COL")] = None,
    outcome: Annotated[
        str | None, _option("The column of outcomes, one row per event.", "COL")
    ] = None,
    successes: Annotated[
        str | None, _option("The column of successes, with --trials.", "COL")
    ] = None,
    trials: Annotated[str | None, _option("The column of trials.", "COL")] = None,
    answer: Annotated[
        str | None, _option("The column of workers' answers, with --gold.", "COL")
    ] = None,
    gold: Annotated[str | None, _option("The column of right answers.", "COL")] = None,
    gold_file: Annotated[Path | None, _option("A second table, of right answers.", "FILE")] = None,
    item: Annotated[str | None, _option("The column that joins the two tables.", "COL")] = None,
    wide: Annotated[bool, _option("Each arm or worker has a column.", "", "--wide")] = False,
    agent: Annotated[
        str | None, _option("The column of sites, which become agents.", "COL")
    ] = None,
    by_agent: Annotated[bool, _option("Each site has its own means.", "", "--by-agent")] = False,
    replay: Annotated[bool, _option("With --wide, slot t pays row t.", "", "--replay")] = False,
    minimize: Annotated[bool, _option("The outcome is a bad one.", "", "--minimize")] = False,
    merge: Annotated[
        list[str] | None, _option("Read one code as another. Repeatable.", "COL:FROM=TO")
    ] = None,
    rescale: Annotated[bool, _option("Map the outcomes onto [0, 1].", "", "--rescale")] = False,
    graph: Annotated[
        Path | None, _option("Take the arms from this network's paths.", "FILE")
    ] = None,
    source: Annotated[str | None, _option("The node where the paths start.", "NODE")] = None,
    target: Annotated[str | None, _option("The node where they end.", "NODE")] = None,
    read: Annotated[
        list[str] | None, _option("Any other option of the file's reader. Repeatable.", "KEY=VALUE")
    ] = None,
) -> None:
    """Run a comparison, or go on with one. Without arguments: the paper's three algorithms."""
    from fccma2b_env.cli import arguments, commands

    table = {
        "arm": arm[0] if arm and len(arm) == 1 else arm,
        "outcome": outcome,
        "successes": successes,
        "trials": trials,
        "answer": answer,
        "gold": gold,
        "gold_file": gold_file and gold_file.absolute(),
        "item": item,
        "wide": wide,
        "agent": agent,
        "by_agent": by_agent,
        "replay": replay,
        "minimize": minimize,
        "merge": arguments.merges(merge or []),
        "rescale": rescale,
    }
    from_file = arguments.file_source(
        data, table, graph, {"source": source, "target": target}, read or []
    )
    how = commands.Playing(workers, scheduler, play_baselines, resume, keep_source)
    if study and arguments.is_result_folder(study):
        if any([policy, settings, case, from_file]) or {runs, seed, precision} != {None}:
            raise ValueError(f"{study} is a result folder, whose study cannot be changed.")
        commands.run_again(Path(study), out or Path(study), how, trust)
        return
    chosen = arguments.chosen_study(study, data or graph, policy or [], runs, seed, precision)
    chosen = arguments.with_only_cases(chosen, case or [])
    overrides = from_file | arguments.assignments("--set", settings or [])
    out = out or Path("results", Path(study or data or graph or "quickstart").stem)
    try:
        commands.run(chosen, overrides, out, how)
    except ValueError as error:
        if data:
            error.args = (arguments.in_flags(str(error), table),)
        raise


@app.command()
def score(
    policy: Annotated[
        str,
        typer.Argument(
            help="{task} and {seed} pick the network, as in weights=nets/{task}-{seed}.pt.",
            metavar="module:Object[,KEY=VALUE]...",
        ),
    ],
    seeds: Annotated[str, _option("The training seeds, as in 0,1,2.", "S,S,...")],
    task: Annotated[list[str] | None, _option("By default all. Repeatable.", "NAME")] = None,
    runs: Annotated[int, _option("Test episodes for each network; by default 1,000.", "N")] = 1_000,
    name: Annotated[str | None, _option("The method's name in the files.", "TEXT")] = None,
    steps: Annotated[
        str,
        _option("The steps trained, for marl-eval. Several, with {step}, give a curve.", "N,N,..."),
    ] = "0",
    workers: _Workers = None,
    out: Annotated[Path, _option("Where to write; by default results/score.", "DIR")] = Path(
        "results", "score"
    ),
) -> None:
    """Score a trained method on the tasks, over several training seeds."""
    from fccma2b_env.cli import arguments, commands

    training_seeds = [seed.strip() for seed in seeds.split(",")]
    checkpoints = arguments.training_steps(steps)
    spec_of = arguments.policy_template(policy, len(checkpoints))
    name = name or policy.partition(",")[0].rpartition(":")[2]
    commands.score(name, spec_of, task, training_seeds, runs, checkpoints, workers, out)


@app.command("list")
def list_names() -> None:
    """Show the policies, the scenarios and the built-in studies."""
    from fccma2b_env.cli import commands

    commands.list_names()


@app.command()
def report(
    folder: _Folder,
    theory: Annotated[
        bool, _option("Draw the appendix's bounds over the curves.", "", "--theory")
    ] = False,
    width: Annotated[float | None, _option("Of each figure; 3.3 fits a column.", "INCHES")] = None,
    xscale: Annotated[str | None, _option("The scale across.", "linear|log")] = None,
    yscale: Annotated[str | None, _option("The scale upwards.", "linear|log")] = None,
    metric: Annotated[
        str | None, _option("Show this, not regret, by sweep and against messages.", "NAME")
    ] = None,
    band: Annotated[str, _option("What the intervals show.", "safe|standard_error")] = "safe",
    x: Annotated[
        str | None, _option("Draw the cases against this setting.", "SETTING", "--x")
    ] = None,
    label: Annotated[
        list[str] | None,
        _option("Rename in figures and tables; $math$ works. Repeatable.", "NAME=TEXT"),
    ] = None,
    metrics: Annotated[str | None, _option("Those of table.tex.", "NAME,NAME,...")] = None,
    rows: Annotated[str, _option("Its rows; by default policy.", "KEY")] = "policy",
    columns: Annotated[
        str | None, _option("Its columns; by default the first other key.", "KEY")
    ] = None,
    policy: Annotated[
        list[str] | None, _option("Only this policy in it. Repeatable.", "NAME")
    ] = None,
    style: Annotated[str | None, _option("A Matplotlib style, beside yours.", "NAME|FILE")] = None,
    out: Annotated[Path | None, _option("Where to write; by default DIR/report.", "DIR")] = None,
) -> None:
    """Write figures, tables and one HTML page from a result folder."""
    from fccma2b_env.cli import arguments, commands

    table = {"metrics": metrics and metrics.split(","), "rows": rows, "columns": columns}
    look = {"theory": theory, "width": width, "xscale": xscale, "yscale": yscale, "band": band}
    commands.report(
        folder,
        style,
        out=out,
        metric=metric,
        x=x,
        labels=arguments.labels(label or []),
        policies=policy,
        **look,
        **table,
    )


@app.command()
def trace(
    folder: _Folder,
    policy: Annotated[str, _option("The policy's label in the study.", "NAME")],
    run: Annotated[int | None, _option("This run, from 0; by default the worst.", "N")] = None,
    seed: Annotated[int | None, _option("The run with this seed.", "S")] = None,
    at: Annotated[
        list[str] | None, _option("At this case or swept value. Repeatable.", "KEY=VALUE")
    ] = None,
    slots: Annotated[str | None, _option("Draw only these slots.", "FIRST:LAST")] = None,
    agent: Annotated[list[int] | None, _option("Draw only this agent. Repeatable.", "J")] = None,
    out: Annotated[Path | None, _option("The picture; by default in DIR/traces.", "FILE")] = None,
    trust: _Trust = False,
) -> None:
    """Play a stored run again, and draw who pulled what and when."""
    from fccma2b_env.cli import arguments, commands

    which = {"policy": policy, "point": arguments.point(at or []), "number": run, "seed": seed}
    narrowing = {"slots": arguments.slots(slots), "agents": agent or None}
    commands.trace(folder, which, narrowing, out, trust)


@app.command()
def reproduce(out: _Out = None, runs: _Runs = None, workers: _Workers = None) -> None:
    """Run the appendix's experiment, and test its claims."""
    from fccma2b_env.cli import commands

    commands.reproduce(out or Path("results", "reproduce"), runs, workers)


_OUR_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not fail on a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fccma2b")
    except Exception as error:
        if os.environ.get("FCCMA2B_TRACEBACK"):
            traceback.print_exc()
        is_ours = isinstance(error, _OUR_ERRORS) and str(error)
        message = f"Error: {error}" if is_ours else f"Error: {type(error).__name__}: {error}"
        from fccma2b_env.cli.console import wrapped

        sys.exit("\n".join([wrapped(message), *getattr(error, "__notes__", ())]))
