"""What papers assume. Each check returns a sentence if a problem breaks it, for `unsuited`."""

import numpy as np

from fccma2b_env import Problem


def all_arms_local(problem: Problem) -> str | None:
    if problem.arms_per_agent != problem.n_arms:
        return "It assumes that every agent holds every arm."
    return None


def every_slot(problem: Problem) -> str | None:
    if (problem.rates < 1).any() or problem.present:
        return "It assumes that every agent decides in every slot."
    return None


def every_message_lands(problem: Problem) -> str | None:
    is_cut = problem.network is not None and np.isinf(problem.delays).any()
    if problem.loss or problem.present or is_cut:
        return "It assumes that every message arrives."
    return None


def no_attacks(problem: Problem) -> str | None:
    if set(problem.malicious.values()) - {"own"}:
        return "It speaks in notes, which the attacks would leave untouched."
    return None


def exact_numbers(problem: Problem) -> str | None:
    if problem.noise:
        return "It sends its statistics as notes, which noise would leave untouched."
    return no_attacks(problem)
