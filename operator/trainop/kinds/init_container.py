"""Chooses the security context and resources of an init container that the operator adds.

They must not change how the cluster treats the pod: which admission policies it passes, and which
QoS class it has.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from kubeloop import parse_quantity

KUBECTL_IMAGE = "kubeflow/kubectl-delivery:latest"
"""Copies kubectl into the launcher of a v1 MPIJob."""

_NOBODY = 65534
_REQUESTS = {"cpu": "50m", "memory": "10Mi"}
_LIMITS = {"cpu": "100m", "memory": "20Mi"}
_COPIED = (
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
)


def security_context(
    pod_spec: Mapping[str, Any], main: Mapping[str, Any], *, cluster_assigns_uids: bool
) -> dict[str, Any]:
    """Return the main container's restrictions, without its privileges.

    The init container's image runs as root, so it needs a UID if the pod sets `runAsNonRoot` and no
    `runAsUser`. The exception is OpenShift, which assigns one itself and would reject ours.
    """
    own = main.get("securityContext") or {}
    context = {name: own[name] for name in _COPIED if name in own}
    if dropped := (own.get("capabilities") or {}).get("drop"):
        context["capabilities"] = {"drop": dropped}
    effective = {**(pod_spec.get("securityContext") or {}), **context}
    if effective.get("runAsNonRoot") and "runAsUser" not in effective and not cluster_assigns_uids:
        context["runAsUser"] = _NOBODY
    return context


def resources(pod_spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return resources that keep a BestEffort pod BestEffort, and a Guaranteed one Guaranteed."""
    containers = [*(pod_spec.get("containers") or ()), *(pod_spec.get("initContainers") or ())]
    amounts = [_request_and_limit(each, name) for each in containers for name in _LIMITS]
    if not any(request or limit for request, limit in amounts):
        return {}
    # A resource that a container leaves out may get equal defaults from a LimitRange.
    burstable = any(request != limit for request, limit in amounts)
    return {"requests": dict(_REQUESTS if burstable else _LIMITS), "limits": dict(_LIMITS)}


def _request_and_limit(container: Mapping[str, Any], name: str) -> tuple[Decimal, Decimal]:
    stated = container.get("resources") or {}
    limit = (stated.get("limits") or {}).get(name, 0)
    request = (stated.get("requests") or {}).get(name, limit)
    try:
        return parse_quantity(request), parse_quantity(limit)
    except ValueError:  # The API server rejects such a pod, and says why.
        return Decimal(0), Decimal(0)
