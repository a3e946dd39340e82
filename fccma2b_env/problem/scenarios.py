"""Problems that users get by name, most of them built on summary figures from public data sets."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.routing import Route, checked_deadline, routing_settings
from fccma2b_env.problem.tasks import TASKS

# Great-circle kilometres between the ends of each link.
_ABILENE_LINKS = {
    ("New York", "Chicago"): 1145.837,
    ("New York", "Washington DC"): 328.491,
    ("Chicago", "Indianapolis"): 263.325,
    ("Washington DC", "Atlanta"): 871.926,
    ("Seattle", "Sunnyvale"): 1138.601,
    ("Seattle", "Denver"): 1641.116,
    ("Sunnyvale", "Los Angeles"): 503.156,
    ("Sunnyvale", "Denver"): 1503.594,
    ("Los Angeles", "Houston"): 2206.760,
    ("Denver", "Kansas City"): 891.805,
    ("Kansas City", "Houston"): 1041.947,
    ("Kansas City", "Indianapolis"): 730.647,
    ("Houston", "Atlanta"): 1127.558,
    ("Atlanta", "Indianapolis"): 687.603,
}
_ABILENE_GROUPS = {
    "West": ("Seattle", "Sunnyvale", "Los Angeles"),
    "South": ("Houston", "Atlanta"),
    "East": ("Washington DC", "New York"),
    "Plains": ("Denver", "Kansas City"),
    "Midwest": ("Indianapolis", "Chicago"),
}

# Patients alive after 14 days, and patients treated.
_STROKE_ARMS = {
    "low-dose heparin": (2199, 2429),
    "medium-dose heparin": (2200, 2426),
    "neither drug": (4407, 4860),
    "aspirin + low-dose heparin": (2238, 2432),
    "aspirin + medium-dose heparin": (2204, 2430),
    "aspirin": (4406, 4858),
}

# fmt: off
# Patients of the ten largest hospitals, by the trial's hospital number.
_STROKE_HOSPITALS = {
    134: 524, 39: 305, 121: 296, 1: 295, 2: 292, 6: 280, 290: 263, 10: 247, 73: 234, 344: 226,
}

_BLUEBIRD_IMAGES = 108
# Correct answers, by worker number.
_BLUEBIRD_WORKERS = {
    39: 86, 97: 62, 175: 59, 335: 48, 866: 61, 885: 45, 896: 59, 1005: 92, 1023: 79, 1721: 36,
    1722: 54, 1723: 83, 1724: 65, 1725: 53, 1726: 83, 1727: 79, 1730: 96, 1731: 61, 1733: 69,
    1734: 80, 1737: 35, 1738: 74, 1740: 45, 1741: 65, 1742: 93, 1743: 55, 1750: 94, 1755: 57,
    1756: 80, 1757: 86, 1758: 61, 1759: 80, 1760: 63, 1761: 48, 1762: 86, 1763: 70, 1764: 85,
    1765: 83, 1766: 67,
}

# Clicks and impressions of items 0 to 33.
_ITEM_CLICKS = (
    (4, 272), (0, 302), (1, 304), (2, 298), (0, 285), (0, 313), (2, 290), (1, 316), (0, 260),
    (1, 290), (0, 309), (3, 345), (1, 295), (1, 273), (1, 303), (1, 249), (0, 296), (1, 276),
    (2, 293), (1, 284), (3, 298), (1, 311), (1, 304), (2, 296), (0, 263), (3, 334), (2, 285),
    (2, 299), (2, 294), (0, 328), (4, 279), (1, 321), (0, 249), (3, 286),
)
# fmt: on


def routing() -> Problem:
    """Five gateways seek the quickest of Abilene's 16 paths from Seattle to New York."""
    routes = sorted(_abilene_routes(("Seattle",), "New York"))
    return Problem(
        **routing_settings(routes, _ABILENE_GROUPS, checked_deadline(None, routes)),
        periods=[1, 2, 2, 4, 4],
        horizon=100_000,
        notes=[
            "Real: Abilene's links and their great-circle lengths, from the Internet Topology Zoo "
            "(Knight, Nguyen, Falkner, Bowden and Roughan, 2011; CC BY 4.0).",
            "Assumed: latency in proportion to length, its noise, the gateways and their periods.",
        ],
    )


def _abilene_routes(start: tuple[str, ...], target: str) -> Iterator[Route]:
    """Every way to finish a path. Walking 11 nodes here is quicker than importing NetworkX."""
    lengths = _ABILENE_LINKS | {(b, a): km for (a, b), km in _ABILENE_LINKS.items()}
    if start[-1] == target:
        yield Route(math.fsum(lengths[link] for link in pairwise(start)), start)
        return
    for here, there in lengths:
        if here == start[-1] and there not in start:
            yield from _abilene_routes((*start, there), target)


def clinical_trial() -> Problem:
    """Ten hospitals choose among the six treatments of the International Stroke Trial."""
    busiest = max(_STROKE_HOSPITALS.values())
    return Problem(
        means=[alive / treated for alive, treated in _STROKE_ARMS.values()],
        arm_labels=list(_STROKE_ARMS),
        agent_labels=[f"hospital {number}" for number in _STROKE_HOSPITALS],
        rates=[patients / busiest for patients in _STROKE_HOSPITALS.values()],
        arms_per_agent=2,
        horizon=50_000,
        notes=[
            "Real: 14-day survival and the ten largest hospitals' volumes, from the International "
            "Stroke Trial (Sandercock, Niewada and Czlonkowska, 2011; ODC-By).",
            "Assumed: each hospital follows up two treatments, and there are far more patients. "
            "This is a simulation, not a clinical finding.",
        ],
    )


def crowdsourcing() -> Problem:
    """Six platforms seek the most accurate of the 39 workers who labelled Bluebirds."""
    return Problem(
        means=[correct / _BLUEBIRD_IMAGES for correct in _BLUEBIRD_WORKERS.values()],
        arm_labels=[f"worker {number}" for number in _BLUEBIRD_WORKERS],
        periods=[1, 1, 2, 5, 10, 10],
        arms_per_agent=12,
        horizon=100_000,
        notes=[
            "Real: each worker's accuracy on 108 images, from Bluebirds "
            "(Welinder, Branson, Belongie and Perona, 2010; Clear BSD).",
            "Assumed: the platforms, their periods, and that 12 workers register with each.",
        ],
    )


def ad_clicks() -> Problem:
    """Five sites choose among 34 fashion items with the Open Bandit Dataset's click rates."""
    return Problem(
        means=[clicks / impressions for clicks, impressions in _ITEM_CLICKS],
        arm_labels=[f"item {number}" for number in range(len(_ITEM_CLICKS))],
        periods=[1, 1, 2, 4, 8],
        arms_per_agent=11,
        horizon=100_000,
        notes=[
            "Real: click rates in 10,000 impressions, from the Open Bandit Dataset's sample "
            "(Saito, Aihara, Matsutani and Narita; ZOZO Research; Apache 2.0).",
            "Assumed: the sites, their periods, and that each tracks the clicks of 11 items. "
            "The rates rest on 46 clicks: they are inputs for a simulation, not findings.",
        ],
    )


def shifting_rewards() -> Problem:
    """An adversary keeps one of ten arms ahead, while all rise and fall in ever longer phases."""
    horizon = 10_000
    gap = 0.125
    is_high = np.floor(np.log(np.arange(1, horizon + 1)) / math.log(1.6)) % 2 == 0
    table = np.where(is_high, 1 - gap, 0)[:, None] + gap * (np.arange(10) == 3)
    return Problem(
        payoff={"use": "reward-table", "table": table},
        arms_per_agent=10,
        notes=["After the stochastically constrained adversary of Zimmert and Seldin (2019)."],
    )


SCENARIOS: dict[str, Callable[[], Problem]] = {
    "routing": routing,
    "clinical-trial": clinical_trial,
    "crowdsourcing": crowdsourcing,
    "ad-clicks": ad_clicks,
    "shifting-rewards": shifting_rewards,
    **TASKS,
}
