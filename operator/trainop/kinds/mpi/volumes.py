"""Adds volumes to a pod that is being built."""

from collections.abc import Mapping
from typing import Any

from trainop.jobs import Role

Json = dict[str, Any]

CONFIG_VOLUME, CONFIG_FOLDER = "mpi-job-config", "/etc/mpi"


def mount(pod: Json, role: Role, name: str, path: str, source: Mapping[str, Any]) -> None:
    """Mount a volume in the main container. A volume or mount that the template has is kept."""
    spec = pod["spec"]
    main = next(each for each in spec["containers"] if each.get("name", "") == role.container)
    volumes, mounts = spec.get("volumes") or (), main.get("volumeMounts") or ()
    if all(each.get("name") != name for each in volumes):
        spec["volumes"] = [*volumes, {"name": name, **source}]
    if all(each.get("mountPath", "").rstrip("/") != path.rstrip("/") for each in mounts):
        main["volumeMounts"] = [*mounts, {"name": name, "mountPath": path}]


def annotation_of(file: str) -> str:
    """Return the annotation that holds the text of a file in /etc/mpi."""
    return f"mpi.trainop/{file}"


def mount_files(pod: Json, role: Role, volume: str, files: Mapping[str, str]) -> None:
    """Put files in /etc/mpi. Each is an annotation, so a patch of the pod updates it.

    A ConfigMap would need a permission that the operator does not have, and kubelets take up to a
    minute to show a change of one.
    """
    pod["metadata"]["annotations"] |= {annotation_of(name): text for name, text in files.items()}
    items = [
        {
            "path": name,
            "mode": 0o555 if name.endswith(".sh") else 0o444,
            "fieldRef": {"fieldPath": f"metadata.annotations['{annotation_of(name)}']"},
        }
        for name in files
    ]
    mount(pod, role, volume, CONFIG_FOLDER, {"downwardAPI": {"items": items}})
