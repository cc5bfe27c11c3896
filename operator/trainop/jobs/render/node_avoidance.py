"""Keeps a job's new pods off the nodes on which its incidents keep beginning."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainop_api import FailurePolicy, JobStatus, NodeFailures

NODES_KEPT = 16

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOSTNAME = "kubernetes.io/hostname"


def blamed(record: Sequence[NodeFailures], node: str) -> tuple[NodeFailures, ...]:
    """Return the record with one more incident on `node`, which becomes its newest entry."""
    failures = 1 + sum(each.failures for each in record if each.node == node)
    others = [each for each in record if each.node != node]
    return (*others, NodeFailures(node=node, failures=failures))[-NODES_KEPT:]


def nodes_to_avoid(policy: FailurePolicy, status: JobStatus) -> list[str]:
    """Return the nodes that have reached the policy's threshold."""
    limit = policy.avoid_node_after_failures
    return [each.node for each in status.node_failures or () if limit and each.failures >= limit]


def keep_off(spec: Mapping[str, Any], nodes: Sequence[str]) -> dict[str, Any] | None:
    """Return the pod's affinity with `nodes` excluded, or `None` if it is to stay as it is."""
    if not nodes:
        return None
    affinity = spec.get("affinity") or {}
    node_affinity = affinity.get("nodeAffinity") or {}
    terms = (node_affinity.get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    pinned = spec.get("nodeName") or _HOSTNAME in (spec.get("nodeSelector") or {})
    if pinned or all(_names_one_node(term) for term in terms):
        return None
    # A field requirement takes one value, and terms are alternatives: each needs all of these.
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
