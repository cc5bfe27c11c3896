"""Whether the kubelet restarts a container, which its own `restartPolicy` can decide."""

from collections.abc import Mapping
from typing import Any


def kubelet_restarts(container: Mapping[str, Any], pod_policy: str, exit_code: int) -> bool:
    """Tell whether the kubelet restarts a container that exited with this code.

    The first of the container's `restartPolicyRules` that matches decides, then its own
    `restartPolicy`, then the pod's.
    """
    for rule in container.get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return True
    policy = container.get("restartPolicy") or pod_policy
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)
