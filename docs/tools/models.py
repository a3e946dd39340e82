"""The rows of the other models' tables, which hold our values beside the published ones."""

from collections.abc import Iterator
from typing import Any

from fccma2b_env.metrics.statistics import sample_of, standard_error
from fccma2b_env.reports.formats import number
from fccma2b_env.studies.results import StudyResults

Row = dict[str, str]

# Besson's thesis (2019), chapter 5: means of 1,000 runs, for 3, 6 and 9 agents.
BESSON = {
    "selfish-ucb": (1_263, 3_694, 12_420),
    "selfish-kl": (243, 743, 3_005),
    "rho-rand": (1_455, 4_775, 11_794),
    "rho-rand-kl": (394, 2_385, 7_057),
    "mc-top-m": (980, 1_466, 43),
    "mc-top-m-kl": (248, 410, 42),
}
# Read off the plot of Shi, Shen and Yang (2021), of 10 runs; and an independent simulation's 1,000.
SHI = {
    "personal 0": (23_100, 23_235),
    "personal 0.2": (15_300, 14_818),
    "personal 0.5": (29_600, 32_595),
    "personal 0.9": (15_600, 16_712),
    "personal 1": (7_500, 7_345),
}
# He, Wang, Min and Gu (2022): means of 20 runs.
HE = {"one-learner": "60.0 alone", "15-agents": "92.2, with 400 messages"}


def cell(results: StudyResults, policy: str, metric: str = "regret", **point: Any) -> str:
    """The mean and its standard error."""
    if not results._matching([policy], point)[0].result:
        return "n/a"
    sample = sample_of(getattr(results.result(policy, **point), metric))
    return f"{number(sample.mean)}±{number(float(f'{standard_error(sample):.2g}'))}"


def cases_of(results: StudyResults) -> list[str]:
    return list(dict.fromkeys(point["case"] for point in results.points))


def collisions(results: StudyResults) -> Iterator[Row]:
    for policy in results.policies:
        feedback = "blind" if policy.startswith("selfish") else "sensing"
        row = {"Policy": f"`{policy}`", "Feedback": feedback}
        published = iter(BESSON.get(policy, ()))
        for case in cases_of(results):
            row[case] = cell(results, policy, case=case, **{"payoff.feedback": feedback})
            if theirs := next(published, None):
                row[case] += f" ({theirs:,})"
        yield row


def by_case(results: StudyResults, case: str) -> Row:
    return {"Case": case} | {
        f"`{each}`": cell(results, each, case=case) for each in results.policies
    }


def federated(results: StudyResults) -> Iterator[Row]:
    for case in cases_of(results):
        plotted, simulated = map(number, SHI[case]) if case in SHI else ("", "")
        messages = number(results.result("pf-ucb", case=case).messages.mean())
        yield by_case(results, case) | {
            "Published": plotted,
            "Simulated": simulated,
            "Messages of `pf-ucb`": messages,
        }


def linear(results: StudyResults) -> Iterator[Row]:
    for case in cases_of(results):
        messages = cell(results, "fed-lin-ucb", "messages", case=case)
        yield by_case(results, case) | {
            "Messages of `fed-lin-ucb`": messages,
            "Published": HE.get(case, ""),
        }


def adversarial(results: StudyResults) -> Iterator[Row]:
    return (by_case(results, case) for case in cases_of(results))


def gossip(results: StudyResults) -> Iterator[Row]:
    for case in cases_of(results):
        messages = number(results.result("gossip-ucb", case=case).messages.mean())
        yield by_case(results, case) | {"Messages of `gossip-ucb`": messages}


def matching(results: StudyResults) -> Iterator[Row]:
    return (by_case(results, case) for case in cases_of(results))


def identification(results: StudyResults) -> Iterator[Row]:
    policy = results.policies[0]
    for case in cases_of(results):
        wrong = {each: results.result(each, case=case).wrong.mean() for each in results.policies}
        yield {
            "Case": case,
            "Slot of the last answer": cell(results, policy, "last_answer_slot", case=case),
            "Messages": number(results.result(policy, case=case).messages.mean()),
            "Wrong": number(wrong[policy]),
            "`random`'s wrong, at the horizon": number(wrong["random"]),
        }


ROWS = {
    own.__name__: own
    for own in (collisions, federated, gossip, linear, adversarial, matching, identification)
}
