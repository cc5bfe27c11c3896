"""Settings for every test. The fixtures `control_plane`, `client` and `namespace` are envtest's."""

import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support.in_place")

# No test, and no process that one starts, may find a real cluster by default. This is done on
# import because some clients read the environment when they are imported.
os.environ["KUBECONFIG"] = os.devnull
for variable in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"):
    os.environ.pop(variable, None)

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
