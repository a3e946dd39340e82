"""The one loop that plays runs. It extends each series of them, look by look, until it may stop.

`evaluate`, `compare` and `tune` start from no runs. A study starts from those in its folder.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from fccma2b_env.evaluation.batch import Failure, RunSpec, batches, require_room_for_results
from fccma2b_env.evaluation.guards import caution
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.runs import in_order_of, joined
from fccma2b_env.policy.declarations import Policy, names_of_team


class Progress:
    """Hears how the runs are going. This one shows nothing, and gives advice as a warning."""

    def say(self, text: str) -> None:
        pass

    def advise(self, text: str) -> None:
        caution([text])

    def begin(self) -> None:
        """From here on, a study that is stopped can be resumed."""

    def prepare(self, policies: Iterable[Policy]) -> None:
        """These are about to play, and may need compiling."""

    def show(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        pass


@dataclass(eq=False)
class Series:
    """The runs of one team on one problem so far.

    Attributes:
        run_spec: It has every seed that the series may play, in order.
        label: The name that its results carry.
        parts: The batches that are finished.
        save: It is given each new batch. Without it, a run that fails raises its error at once.
        failures: With `save`, the runs in which a policy or the payoff raised.
    """

    run_spec: RunSpec
    label: str
    parts: list[Result] = field(default_factory=list)
    save: Callable[[Result], None] | None = None
    failures: list[Failure] = field(default_factory=list)

    def missing_seeds(self, runs: int) -> list[int]:
        done = {seed for part in self.parts for seed in part.seeds.tolist()}
        done |= {failure.seed for failure in self.failures}
        return [seed for seed in self.run_spec.seeds[:runs] if seed not in done]

    def result(self, runs: int) -> Result:
        """Return the first runs, as far as they are finished."""
        result = in_order_of(joined(self.parts), self.run_spec.seeds[:runs])
        return result._named(self.label)._with_directions(self.run_spec.directions)


@dataclass(eq=False)
class Goal:
    """How far to play a series. Several goals may share one.

    Attributes:
        looks: The numbers of runs at which it may stop.
        runs: The look that it has reached. Before that, and between looks, it is the last.
    """

    series: Series
    looks: Sequence[int]
    runs: int = field(init=False)

    def __post_init__(self) -> None:
        self.runs = self.looks[-1]

    @property
    def result(self) -> Result:
        return self.series.result(self.runs)


def play(
    goals: Sequence[Goal],
    workers: Workers,
    settled: Callable[[list[Goal]], Iterable[Goal]] = lambda goals: (),
    progress: Progress | None = None,
) -> None:
    """Take some goals from look to look. At each, `settled` picks those that may stop."""
    meter = _Meter(most_runs(goals), progress or Progress())
    going = list(goals)
    look = 0
    while going:
        _extend(_runs_by_series((goal, goal.looks[look]) for goal in going), workers, meter)
        for goal in going:
            goal.runs = goal.looks[look]
        look += 1
        going = [goal for goal in going if look < len(goal.looks) and not goal.series.failures]
        stopping = set(settled(going)) if going else set()
        going = [goal for goal in going if goal not in stopping]
        for goal in going:
            goal.runs = goal.looks[-1]
        meter.keep_only({goal.series for goal in going})


def played(series: Sequence[Series], runs: int, workers: Workers) -> list[Result]:
    """Play each series' first runs, and return them."""
    goals = [Goal(one, [runs]) for one in series]
    play(goals, workers)
    return [goal.result for goal in goals]


def most_runs(goals: Iterable[Goal]) -> dict[Series, int]:
    return _runs_by_series((goal, goal.looks[-1]) for goal in goals)


def _runs_by_series(runs_by_goal: Iterable[tuple[Goal, int]]) -> dict[Series, int]:
    most: dict[Series, int] = {}
    for goal, runs in runs_by_goal:
        most[goal.series] = max(most.get(goal.series, 0), runs)
    return most


@dataclass
class _Task:
    """A batch on its way through the workers."""

    series: Series
    batch: RunSpec
    position: float  # within its series, from 0 to 1
    runs_shown: float = 0.0


def _extend(wanted: dict[Series, int], workers: Workers, meter: "_Meter") -> None:
    fewest_batches = -(-workers.count // len(wanted))
    tasks = []
    for series, runs in wanted.items():
        split = batches(series.run_spec.with_seeds(series.missing_seeds(runs)), fewest_batches)
        tasks += [_Task(series, batch, number / len(split)) for number, batch in enumerate(split)]
    if not tasks:
        return
    require_room_for_results([(task.batch, len(task.batch.seeds)) for task in tasks])
    tasks.sort(key=lambda task: task.position)  # so that a stopped study has runs of every job
    extended = dict.fromkeys(task.series for task in tasks)
    meter.progress.prepare(policy for series in extended for policy in series.run_spec.policies)
    outcomes = workers.play(
        [task.batch for task in tasks],
        lambda index, runs: meter.show(tasks[index], runs),
        stop_at_failure=any(series.save is None for series in extended),
    )
    for index, outcome in outcomes:
        series = tasks[index].series
        if outcome.failures and series.save is None:
            raise _error_of(outcome.failures[0], series.run_spec)
        series.failures += outcome.failures
        if outcome.result is not None:
            if series.save is not None:
                series.save(outcome.result)
            series.parts.append(outcome.result)
        meter.finish(tasks[index])
    for series in extended:
        if series.parts:
            series.parts[:] = [joined(series.parts)]


def _error_of(failure: Failure, run_spec: RunSpec) -> BaseException:
    error = failure.error or RuntimeError(failure.message)
    team = names_of_team(run_spec.policies)
    blame = failure.payoffs_blame
    blame = blame or f"Raised by {team} with seed {failure.seed} in slot {failure.slot}."
    if blame not in getattr(error, "__notes__", ()):
        error.add_note(blame)
    if error.__traceback__ is None:  # it came from a worker
        error.add_note(failure.traceback)
    return error


class _Meter:
    """Weighs each run by its decisions. A series counts with its most runs until it stops."""

    def __init__(self, most: dict[Series, int], progress: Progress) -> None:
        self.progress = progress
        self._weights = {series: series.run_spec.decisions_per_run for series in most}
        self._runs_left = {series: len(series.missing_seeds(runs)) for series, runs in most.items()}
        self._runs_planned = sum(most.values())
        self._runs_done = self._runs_planned - sum(self._runs_left.values())
        self._work_done = 0.0
        self._work = sum(self._weights[series] * left for series, left in self._runs_left.items())

    def show(self, task: _Task, runs: float) -> None:
        if runs > task.runs_shown:
            self._work_done += (runs - task.runs_shown) * self._weights[task.series]
            task.runs_shown = runs
        self.progress.show(self._work_done / self._work, self._runs_done, self._runs_planned)

    def finish(self, task: _Task) -> None:
        runs = len(task.batch.seeds)
        self._runs_done += runs
        self._runs_left[task.series] -= runs
        self.show(task, runs)

    def keep_only(self, going: set[Series]) -> None:
        for series in self._runs_left.keys() - going:
            spared = self._runs_left.pop(series)
            self._runs_planned -= spared
            self._work -= spared * self._weights[series]
