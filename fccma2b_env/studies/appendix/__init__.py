"""`fccma2b reproduce`: the appendix's experiment, and a test of each of its claims."""

import dataclasses
from pathlib import Path

from fccma2b_env.evaluation.run_loop import Progress
from fccma2b_env.reports import formats
from fccma2b_env.reports.look import as_bytes, house_style
from fccma2b_env.studies.appendix import claims
from fccma2b_env.studies.appendix.coverage import lemma_1
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.run import FAILURES, run_plan
from fccma2b_env.studies.store import write_atomically
from fccma2b_env.studies.study import Study
from fccma2b_env.studies.study_plan import make_plan


@house_style()
def reproduce_all(
    out: Path, runs: int | None, workers: int | None, progress: Progress
) -> list[claims.Finding]:
    def results_of(name: str) -> StudyResults:
        study = Study.load(name)
        plan = make_plan(study if runs is None else dataclasses.replace(study, runs=runs))
        progress.say(plan.title)
        results, failures = run_plan(plan, out / name, workers, None, progress)
        if failures:
            raise RuntimeError("\n".join([*failures, f"See {out / name / FAILURES}."]))
        return results

    findings = {
        "figure-3": claims.figure_3(results_of("figure-3")),
        "slow-poor-arm": claims.slow_poor_arm(results_of("slow-poor-arm")),
        "slow-best-arm": claims.slow_best_arm(results_of("slow-best-arm")),
        "lemma-1": lemma_1(runs or 1000),
    }
    for name, finding in findings.items():
        write_atomically(out / f"{name}.csv", formats.as_csv(finding.rows))
        for kind in ("png", "pdf"):
            write_atomically(out / f"{name}.{kind}", as_bytes(finding.figure, kind))
    return list(findings.values())
