"""Write the manual's tables of scores, from the archived runs.

Run: python docs/tools/tables.py

Each stands between two comments in a page, of which the first names it. A test fails if one differs
from what this script gives.
"""

import csv
import functools
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import models
from generated import OURS, RECOMMENDED, traits
from manual import FOLDER, STUDIES
from scipy.stats import gmean

from fccma2b_env import run_study
from fccma2b_env.metrics.definitions import METRICS, Metric
from fccma2b_env.metrics.ranks import geometric_means
from fccma2b_env.metrics.stopping import is_precise
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, WORSE
from fccma2b_env.reports.comparison import JobResult
from fccma2b_env.reports.formats import number, span_text
from fccma2b_env.reports.rankings import Standings, ranking_of
from fccma2b_env.reports.sentences import listed
from fccma2b_env.studies.results import StudyResults

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"(<!-- table: (\S+) -->\n\n).*?(\n<!-- end of table -->)", re.DOTALL)
PRECISION = 0.25
MOST_NAMED = 4
# By task, the policies that have the ability which it needs.
REFERENCES = {
    "signal-v0": ("signaller",),
    "collide-v0": ("seated", "rho-rand", "mc-top-m"),
    "drift-v0": ("tracker", "sw-kl-ucb", "glr-kl-ucb"),
}


@functools.cache
def results_of(study: str) -> StudyResults:
    return run_study(STUDIES.get(study, study), workers=1)


@functools.cache
def standings_of(study: str) -> dict[str, Standings]:
    """By case."""
    results = results_of(study)
    metric = results._ranked_metrics[0]
    cases = [point["case"] for point in results.points]
    return {
        case: Standings(jobs, metric) for case, jobs in zip(cases, results._by_point(), strict=True)
    }


def markdown(rows: list[dict[str, str]], text_columns: Sequence[int] = (0,)) -> str:
    sides = ["---" if column in text_columns else "---:" for column in range(len(rows[0]))]
    lines = [[*rows[0]], sides, *([*row.values()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def mean_of(job: JobResult, metric: Metric, beside: str | None = None, bold: bool = False) -> str:
    """It is marked if it is rough. The mean of another metric may follow in brackets."""
    text = number(metric.of(job.played).mean())
    if not is_precise(job.played, PRECISION, metric):
        text = f"≈{text}"
    if bold:
        text = f"**{text}**"
    return f"{text} ({_short(METRICS[beside].of(job.played).mean())})" if beside else text


def _short(count: float) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.0f}k" if count >= 10_000 else number(count)


def sweep(study: str, across: str, metric: str = "regret") -> str:
    """Means, with one key across. Any other key adds to the rows."""
    results = results_of(study)
    rows = dict[str, dict[str, str]]()
    for job in results._matching(results.policies, {}):
        others = [_shown(value) for key, value in job.values.items() if key != across]
        name = ", ".join([f"`{job.policy}`", *others])
        row = rows.setdefault(name, {"Policy": name})
        row[_shown(job.values[across])] = mean_of(job, METRICS[metric])
    return markdown([*rows.values()])


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,}"


def ranking(study: str, beside: str | None = None) -> str:
    """Means by case. In bold are those that no other policy clearly beats there. Policies that
    do not apply everywhere come last, without a rank."""
    policies, means, places = ranking_of(results_of(study))
    overall = {
        policy: (span_text(place.best_rank, place.worst_rank, "–"), number(score))
        for policy, score, place in zip(policies, geometric_means(means), places, strict=True)
    }
    by_case = standings_of(study)
    rows = []
    somewhere = (policy for standings in by_case.values() for policy in standings.policies)
    for policy in dict.fromkeys([*policies, *somewhere]):
        ranks, score = overall.get(policy, ("", ""))
        row = {"Policy": f"`{policy}`", "Ranks": ranks, "Geometric mean": score}
        for case, standings in by_case.items():
            row[case] = "n/a"
            if policy in standings.policies:
                own = standings.policies.index(policy)
                is_unbeaten = not standings.place(own).loses_to
                row[case] = mean_of(standings.jobs[own], standings.metric, beside, is_unbeaten)
        rows.append(row)
    return markdown(rows)


def losses() -> str:
    """The scenarios of the ranked studies in which a rival clearly beats our recommended rule."""
    rows = []
    for study in ("leaderboard", "communication"):
        for case, standings in standings_of(study).items():
            place = standings.place(standings.policies.index(RECOMMENDED))
            if place.loses_to:
                names = _names(standings, place.loses_to)
                rows.append({"Study": f"`{study}`", "Scenario": case, "It loses to": names})
    return markdown(rows, text_columns=(0, 1, 2))


def _names(standings: Standings, positions: list[int]) -> str:
    names = [f"`{standings.policies[position]}`" for position in positions]
    return listed(names, MOST_NAMED) if names else ""


def is_rival(policy: str) -> bool:
    return not policy.startswith((*OURS, "learned"))


def summary_against_rivals(policy: str, cases: list[Standings]) -> dict[str, str]:
    """A ratio is our mean over the least mean of any rival."""
    ratios, verdicts = zip(*(against_rivals(policy, case) for case in cases), strict=True)
    return {
        "Ratio": f"{gmean(ratios):.2f}",
        "Worst ratio": f"{max(ratios):.2f}",
        "Wins": str(verdicts.count(BETTER)),
        "Undecided": str(verdicts.count(UNDECIDED)),
        "Losses": str(verdicts.count(WORSE)),
    }


def against_rivals(policy: str, standings: Standings) -> tuple[float, str]:
    """It wins if it beats every rival, and loses if any rival beats it."""
    own = standings.policies.index(policy)
    rivals = [rival for rival, name in enumerate(standings.policies) if is_rival(name)]
    ratio = (
        standings.jobs[own].played.regret.mean() / standings.jobs[rivals[0]].played.regret.mean()
    )
    place = standings.place(own)
    if any(rival in place.loses_to for rival in rivals):
        return ratio, WORSE
    return ratio, BETTER if all(rival in place.beats for rival in rivals) else UNDECIDED


def by_trait() -> str:
    groups: dict[str, list[Standings]] = {}
    for case, problem in STUDIES["generated"].cases.items():
        for trait, has_it in traits(problem).items():
            group = groups.setdefault(trait, [])
            if has_it:
                group.append(standings_of("generated")[case])
    groups["All, against the rivals that need no tuning"] = [
        Standings([job for job in case.jobs if not job.policy.endswith("-tuned")], case.metric)
        for case in groups["All"]
    ]
    rows = [
        {"Problems": f"{name} ({len(cases)})"} | summary_against_rivals(RECOMMENDED, cases)
        for name, cases in groups.items()
    ]
    for other in OURS:
        if other != RECOMMENDED:
            summary = summary_against_rivals(other, groups["All"])
            rows.append({"Problems": f"All, for `{other}`"} | summary)
    return markdown(rows)


def headline() -> str:
    cases = [*standings_of("generated").values()]
    summary = summary_against_rivals(RECOMMENDED, cases)
    return (
        f"We recommend `{RECOMMENDED}`, which needs no tuning: on [{len(cases)} problems that it "
        "was not designed on](docs/scores.md#generated-problems), it has\n"
        f"{summary['Ratio']} times the regret of each problem's best tuned rival, and at worst "
        f"{summary['Worst ratio']} times.\n"
    )


def stored_rows(file: str) -> list[dict[str, str]]:
    return [*csv.DictReader((FOLDER / file).read_text(encoding="utf-8").splitlines())]


def room() -> str:
    """From what room.py has found, and the shipped runs."""
    rows = []
    for found in stored_rows("room.csv"):
        task = found["task"]
        standings = standings_of("rl-tasks")[task]
        means = {job.policy: job.played.regret_with_cost.mean() for job in standings.jobs}
        without = ""
        if task in REFERENCES:
            lacking = [mean for policy, mean in means.items() if policy not in REFERENCES[task]]
            without = number(min(*lacking, float(found["searched"])))
        rows.append(
            {
                "Task": f"`{task}`",
                "Best without the ability": without,
                "Best baseline": number(min(means.values())),
                "Controller": number(float(found["controller"])),
            }
        )
    return markdown(rows)


def mappo() -> str:
    """From the `scores.csv` of the commands in docs/tasks.md."""
    rows = []
    for score in stored_rows("mappo.csv"):
        mean, low, high = (
            number(float(score[f"regret_with_cost_{end}"]))
            for end in ("mean", "safe_low", "safe_high")
        )
        by_seed = sorted(map(float, score["by_training_seed"].split(",")))
        rows.append(
            {
                "Task": f"`{score['task']}`",
                "Mean": mean,
                "95% interval": f"{low}–{high}",
                "Best and worst seed": f"{number(by_seed[0])}, {number(by_seed[-1])}",
                "Best baseline": f"`{score['best_baseline']}`, {number(float(score['its_mean']))}",
                "MAPPO is": score["verdict"],
            }
        )
    return markdown(rows, text_columns=(0, 4, 5))


def of_model(study: str) -> str:
    return markdown([*models.ROWS[study](results_of(study))])


TABLES: dict[str, Callable[[], str]] = {
    "rl-tasks": partial(ranking, "rl-tasks"),
    "communication": partial(ranking, "communication", beside="hops"),
    "leaderboard": partial(ranking, "leaderboard"),
    "generated": by_trait,
    "losses": losses,
    "headline": headline,
    "mappo": mappo,
    "room": room,
    "malicious": partial(sweep, "malicious", "case", "honest_regret"),
    "variants": partial(sweep, "variants", "case"),
    **{study: partial(of_model, study) for study in models.ROWS},
}


def with_tables(page: str) -> str:
    return MARKED.sub(lambda found: found[1] + TABLES[found[2]]() + found[3], page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
