"""Playing the runs that a result folder lacks for some cells."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.benchmark.replays import are_shipped
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.workers import play_batches
from fccma2b_env.problem.description import counted
from fccma2b_env.studies import reuse, store
from fccma2b_env.studies.cells import Cell

_FEW_BATCHES = 10  # starting workers would take longer than playing these


class Watcher:
    """Hears how a study is going. This one says nothing."""

    def note(self, text: str) -> None:
        pass

    def prepare(self, policies: list[Any]) -> None:
        pass

    def progress(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        pass


class Filling:
    """
    Attributes:
        cells: The given ones, with the keys under which their runs can be kept.
        parts: By key, the batches that are finished.
        failures: By key, the runs in which a policy raised.
    """

    def __init__(self, folder: Path, cells: list[Cell], seeds: list[int], watcher: Watcher) -> None:
        self.folder, self.seeds, self._watcher = folder, seeds, watcher
        self.cells = self._with_usable_keys(cells)
        self._by_key: dict[str, Cell] = {}  # equal cells are played once
        for cell in filter(lambda cell: not cell.unsuited, self.cells):
            self._by_key.setdefault(cell.key, cell)
        self.parts = {key: self._saved_runs(key) for key in self._by_key}
        self.failures: dict[str, list[playing.Failure]] = {}
        self._note_each(
            (cell.label for cell in self._by_key.values() if not cell.is_reusable),
            "The source or state of {} cannot be read, so it is always computed anew.",
        )

    def _note_each(self, labels: Iterable[str], text: str) -> None:
        for label in dict.fromkeys(labels):
            self._watcher.note(text.format(label))

    def _with_usable_keys(self, cells: list[Cell]) -> list[Cell]:
        keys, outdated = {}, []
        for cell in cells:
            if cell.key not in keys and not (cell.unsuited or are_shipped(cell.job.policies)):
                if (self.folder / "runs" / cell.key).exists():
                    self._watcher.prepare(cell.job.policies)
                batch = cell.job.with_seeds(self.seeds)
                keys[cell.key], is_outdated = reuse.usable_key(self.folder, cell.key, batch)
                outdated += [cell.label] * is_outdated
        self._note_each(
            outdated, "The stored runs of {} may differ from what it plays now, so it starts anew."
        )
        return [dataclasses.replace(cell, key=keys.get(cell.key, cell.key)) for cell in cells]

    def _saved_runs(self, key: str) -> list[Result]:
        parts, damaged = store.load_runs(self.folder, key)
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
            self._watcher.note(f"{path} is damaged, so its runs are computed again.")
        return parts

    def _missing(self, workers: int) -> list[tuple[str, playing.Batch]]:
        keyed = []
        for key, cell in self._by_key.items():
            done = {seed for part in self.parts[key] for seed in part.seeds.tolist()}
            job = cell.job.with_seeds([seed for seed in self.seeds if seed not in done])
            own = playing.batches(job, -(-workers // len(self._by_key)))
            keyed += [(position / len(own), key, batch) for position, batch in enumerate(own)]
        keyed.sort(
            key=lambda item: item[0]
        )  # so that a study that is stopped has runs of every cell
        return [(key, batch) for _, key, batch in keyed]

    def play(self, workers: int, may_use_fewer: bool, client: Any) -> None:
        missing, planned = self._missing(workers), len(self._by_key) * len(self.seeds)
        batches = [batch for _, batch in missing]
        if may_use_fewer and sum(map(playing.load_of, batches)) < _FEW_BATCHES:
            workers = 1
        progress = _Progress(batches, planned, self._watcher)
        if progress.reused:
            self._watcher.note(
                f"Reusing {progress.reused:,} of {counted(planned, 'run')} from the result folder."
            )
        if not batches:
            return
        self._watcher.prepare([policy for batch in batches for policy in batch.policies])
        with contextlib.closing(play_batches(batches, workers, client, progress.show)) as outcomes:
            for index, outcome in outcomes:
                self._keep(missing[index][0], outcome)
                progress.finish(index)

    def _keep(self, key: str, outcome: playing.Outcome) -> None:
        if outcome.result is not None:
            if not are_shipped(self._by_key[key].job.policies):
                reuse.note_sources(self.folder, key, outcome.imported)
            store.save_runs(self.folder, key, outcome.result)
            self.parts[key].append(outcome.result)
        if outcome.failures:
            self.failures.setdefault(key, []).extend(outcome.failures)


class _Progress:
    """Weighs each run by its decisions."""

    def __init__(self, batches: list[playing.Batch], planned: int, watcher: Watcher) -> None:
        self._sizes = [len(batch.seeds) for batch in batches]
        self._weights = [batch.decisions_per_run for batch in batches]
        self._total = sum(w * size for w, size in zip(self._weights, self._sizes, strict=True))
        self._planned, self._watcher = planned, watcher
        self.reused = self._runs_done = planned - sum(self._sizes)
        self._played, self._by_batch = 0.0, [0.0] * len(batches)

    def show(self, index: int, runs: float) -> None:
        self._played += max(0.0, runs - self._by_batch[index]) * self._weights[index]
        self._by_batch[index] = max(runs, self._by_batch[index])
        done = self.reused + (self._planned - self.reused) * self._played / self._total
        self._watcher.progress(done / self._planned, self._runs_done, self._planned)

    def finish(self, index: int) -> None:
        self._runs_done += self._sizes[index]
        self.show(index, self._sizes[index])
