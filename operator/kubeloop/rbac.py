"""The rights that a manager's declarations imply."""

from collections import defaultdict
from typing import Any

from kubeloop.resource import ResourceType


class Rights:
    """Collects verbs by resource, and prints them as the `rules` of a Role or ClusterRole."""

    def __init__(self) -> None:
        self._verbs: defaultdict[tuple[str, str, bool], set[str]] = defaultdict(set)

    def add(
        self,
        resource: ResourceType,
        *verbs: str,
        subresource: str | None = None,
        all_namespaces: bool = False,
    ) -> None:
        """Note that these verbs are used."""
        name = f"{resource.plural}/{subresource}" if subresource else resource.plural
        self._verbs[resource.group, name, all_namespaces or not resource.namespaced].update(verbs)

    def rules(self, cluster_wide: bool | None = None) -> list[dict[str, Any]]:
        """Return sorted rules, with the resources of a group that share their verbs in one."""
        merged: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for (group, name, wide), verbs in self._verbs.items():
            if verbs and cluster_wide in (None, wide):
                merged[group, name] |= verbs
        names: defaultdict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (group, name), verbs in sorted(merged.items()):
            names[group, tuple(sorted(verbs))].append(name)
        return [
            {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
            for (group, verbs), resources in names.items()
        ]
