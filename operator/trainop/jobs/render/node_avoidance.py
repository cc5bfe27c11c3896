"""Builds the node affinity for `avoidNodeAfterFailures`."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainop_api import FailurePolicy, NodeFailures

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOSTNAME = "kubernetes.io/hostname"


def nodes_to_avoid(policy: FailurePolicy, failures: Sequence[NodeFailures]) -> list[str]:
    """Return the nodes that have reached the policy's threshold."""
    limit = policy.avoid_node_after_failures
    return [each.node for each in failures if limit and each.failures >= limit]


def affinity_avoiding(spec: Mapping[str, Any], nodes: Sequence[str]) -> dict[str, Any] | None:
    """Return the pod's affinity with `nodes` excluded, or `None` to leave it unchanged.

    A pod that is pinned to one node is left unchanged, since it could not run anywhere else.
    """
    if not nodes:
        return None
    affinity = spec.get("affinity") or {}
    node_affinity = affinity.get("nodeAffinity") or {}
    terms = (node_affinity.get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    pinned = spec.get("nodeName") or _HOSTNAME in (spec.get("nodeSelector") or {})
    if pinned or all(_names_one_node(term) for term in terms):
        return None
    # A field requirement takes only one value, so each node needs its own. The scheduler accepts
    # a node that matches any one term, so every term must exclude them all.
    excluded = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    terms = [
        {**term, "matchFields": [*(term.get("matchFields") or ()), *excluded]}
        for term in terms
        if term or len(terms) == 1  # beside others an empty term matches no node
    ]
    return {**affinity, "nodeAffinity": {**node_affinity, _REQUIRED: {"nodeSelectorTerms": terms}}}


def _names_one_node(term: Mapping[str, Any]) -> bool:
    requirements = [*(term.get("matchFields") or ()), *(term.get("matchExpressions") or ())]
    return any(
        each.get("key") in ("metadata.name", _HOSTNAME)
        and each.get("operator") == "In"
        and len(each.get("values") or ()) == 1
        for each in requirements
    )
