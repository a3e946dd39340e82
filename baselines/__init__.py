"""Algorithms to compare against, one in each file. Their names are listed in `pyproject.toml`."""

from baselines.adversarial.exp3_coop import Exp3Coop
from baselines.classic.glr_kl_ucb import GLRKLUCB
from baselines.classic.imed import IMED
from baselines.classic.kl_ucb import KLUCB
from baselines.classic.sw_kl_ucb import SWKLUCB
from baselines.classic.thompson import Thompson
from baselines.collisions.mc_top_m import MCTopM
from baselines.collisions.musical_chairs import MusicalChairs
from baselines.collisions.rho_rand import RhoRand
from baselines.controls.oracle import Oracle
from baselines.controls.solo_ucb import SoloUCB
from baselines.controls.uniform import Random
from baselines.federated.gossip_ucb import GossipUCB
from baselines.federated.pf_ucb import PFUCB
from baselines.identification.multi_round_elimination import MultiRoundElimination
from baselines.linear.fed_lin_ucb import FedLinUCB
from baselines.linear.lin_ucb import LinUCB
from baselines.matching.ca_ucb import CAUCB
from baselines.messaging.aae_odc import AAEODC
from baselines.messaging.dducb import DDUCB
from baselines.messaging.dpe2 import DPE2
from baselines.messaging.gosine import GosInE
from baselines.messaging.gosine_blocking import GosInEBlocking
from baselines.messaging.ucb_odc import UCBODC
from baselines.messaging.ucb_tcom import UCBTCOM
from baselines.ours.aae_kl import AAEKL
from baselines.ours.learned import Learned
from baselines.ours.local_first import LocalFirst
from baselines.ours.local_news import LocalNews
from baselines.ours.near_far import NearFar
from baselines.ours.robust_aae import RobustAAE
from baselines.paper.aae_aae import AAEAAE
from baselines.paper.aae_lcb import AAELCB
from baselines.paper.co_ucb import COUCB
from baselines.references.seated import Seated
from baselines.references.signaller import Signaller
from baselines.references.tracker import Tracker

__all__ = [
    "AAEAAE",
    "AAEKL",
    "AAELCB",
    "AAEODC",
    "CAUCB",
    "COUCB",
    "DDUCB",
    "DPE2",
    "GLRKLUCB",
    "IMED",
    "KLUCB",
    "PFUCB",
    "SWKLUCB",
    "UCBODC",
    "UCBTCOM",
    "Exp3Coop",
    "FedLinUCB",
    "GosInE",
    "GosInEBlocking",
    "GossipUCB",
    "Learned",
    "LinUCB",
    "LocalFirst",
    "LocalNews",
    "MCTopM",
    "MultiRoundElimination",
    "MusicalChairs",
    "NearFar",
    "Oracle",
    "Random",
    "RhoRand",
    "RobustAAE",
    "Seated",
    "Signaller",
    "SoloUCB",
    "Thompson",
    "Tracker",
]
