"""The contract between an algorithm or a payoff and the rest, and primitives for compiled code."""

from fccma2b_env.engine.comms.payloads import SHARED
from fccma2b_env.engine.hooks import Message
from fccma2b_env.engine.view import View
from fccma2b_env.engine.world import World
from fccma2b_env.jit.fields import ReadFloats2D as Matrix
from fccma2b_env.policy.batched import BatchContext
from fccma2b_env.policy.compiled import compiled_helper, compiled_payoff, compiled_policy
from fccma2b_env.policy.contract import Context, OracleContext
from fccma2b_env.policy.declarations import Agent
from fccma2b_env.policy.plans import Plan
from fccma2b_env.policy.primitives.choices import NO_ARM, best_arm, largest_mean
from fccma2b_env.policy.primitives.draws import (
    random_below,
    random_beta,
    random_normal,
    random_uniform,
)
from fccma2b_env.policy.primitives.hoeffding import (
    arm_with_largest_lower_bound,
    arm_with_largest_upper_bound,
    confidence_level,
    confidence_radius,
    least_observed_candidate,
)
from fccma2b_env.policy.primitives.kl import (
    divergence,
    divergence_bound,
    divergences,
    kl_lower_bound,
    kl_upper_bound,
    log_count,
)
from fccma2b_env.policy.primitives.kl_search import (
    arm_with_largest_kl_bound,
    arm_with_largest_own_bound,
)
from fccma2b_env.policy.primitives.posterior import largest_posterior_draw
from fccma2b_env.policy.primitives.speaking import recommend, record, send, share
from fccma2b_env.policy.state import Array1D, Array2D, Array3D, PerAgent, PerArm, RuleState
from fccma2b_env.problem.assumptions import Assumption
from fccma2b_env.problem.checks import array_of, names_of, row_names_of
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.settings import unmet_assumption

__all__ = [
    "NO_ARM",
    "SHARED",
    "Agent",
    "Array1D",
    "Array2D",
    "Array3D",
    "Assumption",
    "BatchContext",
    "Context",
    "Instance",
    "Matrix",
    "Message",
    "OracleContext",
    "PerAgent",
    "PerArm",
    "Plan",
    "RuleState",
    "View",
    "World",
    "arm_with_largest_kl_bound",
    "arm_with_largest_lower_bound",
    "arm_with_largest_own_bound",
    "arm_with_largest_upper_bound",
    "array_of",
    "best_arm",
    "compiled_helper",
    "compiled_payoff",
    "compiled_policy",
    "confidence_level",
    "confidence_radius",
    "divergence",
    "divergence_bound",
    "divergences",
    "kl_lower_bound",
    "kl_upper_bound",
    "largest_mean",
    "largest_posterior_draw",
    "least_observed_candidate",
    "log_count",
    "names_of",
    "random_below",
    "random_beta",
    "random_normal",
    "random_uniform",
    "recommend",
    "record",
    "row_names_of",
    "send",
    "share",
    "unmet_assumption",
]
