"""Builds the RBAC rules for the permissions that a manager needs."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from kubeloop._model.resource import ResourceType


class PolicyRules:
    """Collects verbs by resource, and returns them as the `rules` of a Role or ClusterRole."""

    def __init__(self) -> None:
        self._verbs: defaultdict[tuple[str, str, bool], set[str]] = defaultdict(set)

    def add(
        self,
        resource: ResourceType,
        *verbs: str,
        subresource: str | None = None,
        all_namespaces: bool = False,
    ) -> None:
        """Add the permission to use these verbs on a resource."""
        name = f"{resource.plural}/{subresource}" if subresource else resource.plural
        self._verbs[resource.group, name, all_namespaces or not resource.namespaced].update(verbs)

    def rules(self, cluster_wide: bool | None = None) -> list[dict[str, Any]]:
        """Return all rules, or only those that do or do not need a ClusterRole."""
        return merge_rules(
            {"apiGroups": [group], "resources": [name], "verbs": verbs}
            for (group, name, wide), verbs in self._verbs.items()
            if cluster_wide in (None, wide)
        )


def merge_rules(rules: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Merge RBAC rules into a sorted list that grants the same permissions, each once.

    The resources of a group that share their verbs go in one rule. A rule with `resourceNames` or
    `nonResourceURLs` is kept as it is, after the others.
    """
    granted: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    special = []
    for rule in rules:
        if rule.get("resourceNames") or rule.get("nonResourceURLs"):
            special.append(dict(rule))
        elif rule["verbs"]:
            for group, name in itertools.product(rule["apiGroups"], rule["resources"]):
                granted[group, name].update(rule["verbs"])
    names: defaultdict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, name), verbs in sorted(granted.items()):
        names[group, tuple(sorted(verbs))].append(name)
    merged: list[dict[str, Any]] = [
        {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        for (group, verbs), resources in names.items()
    ]
    return merged + special
