"""Finds the parts of a pod spec that the local node does not support, and must reject."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from trainop.local import volumes
from trainop.local.objects import Json

_POD_FIELDS = {
    "hostAliases": "host names cannot be added",
    "resourceClaims": "devices are not allocated",
    "readinessGates": "readiness gates are not read",
}
_CONTAINER_FIELDS = {
    "livenessProbe": "probes are not run",
    "readinessProbe": "probes are not run",
    "startupProbe": "probes are not run",
    "lifecycle": "lifecycle hooks are not run",
    "restartPolicyRules": "a container's own restart rules are not applied",
    "volumeDevices": "block devices cannot be attached",
}
_VALUE_SOURCES = {"fieldRef", "configMapKeyRef", "secretKeyRef"}


def refusals(spec: Json, skipped: Collection[str] = ()) -> list[str]:
    """Return `field: reason` for each part of a pod spec that the local node cannot provide.

    `skipped` names the init containers that it would not run. A volume that only they mount is
    not needed.
    """
    declared = {volume.get("name"): volume for volume in spec.get("volumes") or ()}
    found = [f"{field}: {reason}" for field, reason in _POD_FIELDS.items() if spec.get(field)]
    unneeded = _mounted_only_by(spec, skipped)
    for name, volume in declared.items():
        if name not in unneeded:
            found += [f"volumes[{name}]: {reason}" for reason in _unsupported_source(volume)]
    for group in ("initContainers", "containers"):
        for container in spec.get(group) or ():
            if group == "containers" or container.get("name") not in skipped:
                reasons = [
                    *_unsupported_fields(container),
                    *_unsupported_paths(container, declared),
                ]
                found += [f"{group}[{container.get('name')}].{reason}" for reason in reasons]
    return found


def _mounted_only_by(spec: Json, init_names: Collection[str]) -> set[str]:
    """Return the volumes that these init containers mount, and no other container does."""
    theirs: set[str] = set()
    others: set[str] = set()
    for group in ("initContainers", "containers"):
        for container in spec.get(group) or ():
            is_theirs = group == "initContainers" and container.get("name") in init_names
            mounted = (mount.get("name") for mount in container.get("volumeMounts") or ())
            (theirs if is_theirs else others).update(mounted)
    return theirs - others


def _unsupported_source(volume: Json) -> Iterator[str]:
    if (kind := volumes.kind_of(volume)) not in volumes.SUPPORTED:
        what = "a PersistentVolumeClaim" if kind == "persistentVolumeClaim" else kind
        yield f"{what} cannot be provided, only {', '.join(volumes.SUPPORTED)}"
    items = (volume.get("downwardAPI") or {}).get("items") or ()
    if any(item.get("resourceFieldRef") for item in items):
        yield "a resourceFieldRef cannot be provided"


def _unsupported_fields(container: Json) -> Iterator[str]:
    if not container.get("command"):
        yield "command: must be given, since the image and its entrypoint are not used"
    for field, reason in _CONTAINER_FIELDS.items():
        if container.get(field):
            yield f"{field}: {reason}"
    for entry in container.get("env") or ():
        for source in (entry.get("valueFrom") or {}).keys() - _VALUE_SOURCES:
            yield f"env[{entry.get('name')}]: a {source} cannot be provided"
    for group in ("limits", "requests"):
        for name, amount in ((container.get("resources") or {}).get(group) or {}).items():
            if "/" in name and str(amount) != "0":
                yield (
                    f"resources.{group}[{name}]: devices are not allocated; without it, "
                    "the process sees all that this machine has"
                )


def _unsupported_paths(container: Json, declared: Mapping[str, Json]) -> Iterator[str]:
    mounts = [mount for mount in container.get("volumeMounts") or () if mount.get("mountPath")]
    folder = container.get("workingDir", "")
    values = [entry.get("value", "") for entry in container.get("env") or ()]
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    text = "\n".join([*words, *values, folder])
    for mount in mounts:
        volume, path = declared.get(mount.get("name")), mount["mountPath"]
        if volume is None or volumes.kind_of(volume) not in volumes.SUPPORTED:
            continue
        if mount.get("subPathExpr"):
            yield f"volumeMounts[{mount['name']}]: subPathExpr is not supported, only subPath"
        elif not volumes.is_in_place(volume, mount) and not _mentions(text, path):
            yield (
                f"volumeMounts[{mount['name']}]: nothing can be mounted at {path}; name that path "
                "in command, args, env or workingDir, where it is replaced by a real folder"
            )
    in_a_volume = any(_mentions(folder, mount["mountPath"]) for mount in mounts)
    if folder and not in_a_volume and not Path(folder).is_dir():
        yield f"workingDir: {folder} is not a folder on this machine"


def _mentions(text: str, path: str) -> bool:
    return volumes.paths_pattern([path]).search(text) is not None
