import os

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("agg")

settings.register_profile(
    "project",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FCCMA2B_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("project")
