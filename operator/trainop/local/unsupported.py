"""Finds the parts of a pod spec that the local node does not provide.

One that the program can do without, or whose lack it would soon complain of, gets a note. One whose
lack could change the result in silence is refused.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from trainop.local import volumes
from trainop.local.devices import requested_devices
from trainop.local.objects import Json

_NO_DEVICES = "devices are not allocated, so each process sees all that this machine has"
_NO_PROBES = "probes are not run"
_REFUSED_FIELDS = {
    "lifecycle": "lifecycle hooks are not run",
    "restartPolicyRules": "a container's own restart rules are not applied",
    "volumeDevices": "block devices cannot be attached",
}
_VALUE_SOURCES = {"fieldRef", "configMapKeyRef", "secretKeyRef"}
_CLAIM_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")


class _Finding(NamedTuple):
    text: str
    is_refused: bool = True


def refusals(spec: Json, skipped: Collection[str] = ()) -> list[str]:
    """Return `field: reason` for each part of a pod spec that keeps it from running here.

    `skipped` names the init containers that the node would not run.
    """
    return [each.text for each in _findings(spec, skipped) if each.is_refused]


def notes(spec: Json) -> list[str]:
    """Return `field: what happens` for each part of a pod spec that is ignored here."""
    return [each.text for each in _findings(spec, ()) if not each.is_refused]


def _findings(spec: Json, skipped: Collection[str]) -> Iterator[_Finding]:
    if spec.get("hostAliases"):
        yield _Finding("hostAliases: host names cannot be added")
    if spec.get("resourceClaims"):
        yield _Finding(f"resourceClaims: {_NO_DEVICES}", is_refused=False)
    if spec.get("readinessGates"):
        yield _Finding("readinessGates: readiness gates are not read", is_refused=False)
    declared = {volume.get("name"): volume for volume in spec.get("volumes") or ()}
    for group in ("initContainers", "containers"):
        for container in spec.get(group) or ():
            if group == "containers" or container.get("name") not in skipped:
                for text, is_refused in (*_of_fields(container), *_of_paths(container, declared)):
                    yield _Finding(f"{group}[{container.get('name')}].{text}", is_refused)


def _of_fields(container: Json) -> Iterator[_Finding]:
    if not container.get("command"):
        yield _Finding("command: must be given, since the image and its entrypoint are not used")
    for field, reason in _REFUSED_FIELDS.items():
        if container.get(field):
            yield _Finding(f"{field}: {reason}")
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
        if probe == "startupProbe" and container.get("restartPolicy") == "Always":
            if container.get(probe):
                yield _Finding(f"{probe}: {_NO_PROBES}, so nothing would wait for this sidecar")
        elif container.get(probe):
            yield _Finding(f"{probe}: {_NO_PROBES}", is_refused=False)
    for entry in container.get("env") or ():
        for source in (entry.get("valueFrom") or {}).keys() - _VALUE_SOURCES:
            yield _Finding(f"env[{entry.get('name')}]: a {source} cannot be provided")
    for name in requested_devices(container):
        yield _Finding(f"resources[{name}]: {_NO_DEVICES}", is_refused=False)


def _of_paths(container: Json, declared: Mapping[str, Json]) -> Iterator[_Finding]:
    mounts = [mount for mount in container.get("volumeMounts") or () if mount.get("mountPath")]
    folder = container.get("workingDir", "")
    values = [entry.get("value", "") for entry in container.get("env") or ()]
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    text = "\n".join([*words, *values, folder])
    for mount in mounts:
        volume = declared.get(mount.get("name"))
        if volume and (found := _of_mount(mount, volume, _mentions(text, mount["mountPath"]))):
            yield found._replace(text=f"volumeMounts[{mount['name']}]: {found.text}")
    in_a_volume = any(_mentions(folder, mount["mountPath"]) for mount in mounts)
    if folder and not in_a_volume and not Path(folder).is_dir():
        instead = f"{folder} is not on this machine, so the command runs in the current folder"
        yield _Finding(f"workingDir: {instead}", is_refused=False)


def _of_mount(mount: Json, volume: Json, is_named: bool) -> _Finding | None:
    kind, path = volumes.kind_of(volume), mount["mountPath"]
    source = volume.get(kind) or {}
    if mount.get("subPathExpr"):
        return _Finding("subPathExpr is not supported, only subPath")
    if kind == "downwardAPI" and any("resourceFieldRef" in i for i in source.get("items") or ()):
        return _Finding("a resourceFieldRef cannot be provided")
    if kind == "persistentVolumeClaim" and not _CLAIM_NAME.fullmatch(source.get("claimName", "")):
        return _Finding(f"{source.get('claimName')!r} is not the name of a claim")
    if is_named and kind not in volumes.SUPPORTED:
        return _Finding(f"{kind} cannot be provided, only {', '.join(volumes.SUPPORTED)}")
    if is_named or volumes.is_in_place(volume, mount):
        return None
    remedy = "name it in command, args, env or workingDir, where a real folder takes its place"
    if kind != "emptyDir" and Path(path).exists():
        return _Finding(f"the program would use this machine's own {path}: {remedy}")
    return _Finding(f"nothing is mounted at {path}; if that is needed, {remedy}", is_refused=False)


def _mentions(text: str, path: str) -> bool:
    return volumes.paths_pattern([path]).search(text) is not None
