"""Emulates volumes without mounting them, since that would need root.

Each volume is a folder. Wherever the container's variables, command or working directory contain
the mount path, it is replaced by the path of that folder.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from trainop.local.config_reader import ConfigReader, ContainerConfigError
from trainop.local.downward import DownwardVolume
from trainop.local.objects import Json, RawPod

SUPPORTED = ("emptyDir", "configMap", "secret", "downwardAPI", "hostPath", "persistentVolumeClaim")

_SHARED_SCRATCH = ("/dev/shm", "/tmp")


def kind_of(volume: Json) -> str:
    """Return a volume's type, such as `configMap`."""
    return next((key for key in volume if key != "name"), "emptyDir")


def is_in_place(volume: Json, mount: Json) -> bool:
    """Tell whether this machine already has the volume, or an equivalent, at the mount path."""
    if kind_of(volume) == "hostPath":
        source = Path(volume["hostPath"]["path"], mount.get("subPath", ""))
        return source == Path(mount["mountPath"]) and "subPathExpr" not in mount
    return kind_of(volume) == "emptyDir" and mount["mountPath"].rstrip("/") in _SHARED_SCRATCH


def paths_pattern(paths: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for any of these paths, where it is the start of a whole path."""
    longest_first = sorted((path.rstrip("/") for path in paths), key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(rf"(?:(?<![\w./-])|(?<=file://))(?:{choices})(?![\w.-])")


def relocate(text: str, locations: Mapping[str, Path]) -> str:
    """Replace each mount path in `text` by the real location of its files."""
    return paths_pattern(locations).sub(lambda found: str(locations[found[0]]), text)


class Volumes:
    """The volumes of one pod. Each is filled when a container first needs it.

    Only downwardAPI volumes change after that. `fixed` has files to add to them, by volume.
    `claims` has a folder for each namespace, and in that one for each claim.
    """

    def __init__(
        self,
        pod: RawPod,
        folder: Path,
        reader: ConfigReader,
        fixed: Mapping[str, Mapping[str, str]],
        claims: Path,
    ) -> None:
        self._pod = pod
        self._declared = {volume["name"]: volume for volume in pod.spec.get("volumes", ())}
        self._folder = folder
        self._reader = reader
        self._fixed = fixed
        self._claims = claims
        self._downward: list[DownwardVolume] = []
        self._filled: dict[str, Path] = {}
        self._filling = asyncio.Lock()

    async def locations(self, mounts: Iterable[Json]) -> dict[str, Path]:
        """Map each mount path to the real location of its files, unless the two are the same."""
        locations = {}
        for mount in mounts:
            volume = self._declared[mount["name"]]
            if kind_of(volume) not in SUPPORTED:
                continue  # The pod was admitted, so it never names this path.
            async with self._filling:
                if mount["name"] not in self._filled:
                    self._filled[mount["name"]] = await self._fill(volume)
            location = self._filled[mount["name"]] / mount.get("subPath", "")
            if "subPath" in mount and not location.exists():
                location.mkdir(parents=True)
            if not is_in_place(volume, mount):
                locations[mount["mountPath"].rstrip("/")] = location
        return locations

    def refresh(self, pod: RawPod) -> None:
        """Show the pod's latest labels and annotations in its downwardAPI volumes."""
        self._pod = pod
        for volume in self._downward:
            # Nothing is read-only here. A process that ruins its volume must not stop the node.
            with contextlib.suppress(OSError):
                volume.write(pod)

    async def _fill(self, volume: Json) -> Path:
        kind = kind_of(volume)
        if kind == "hostPath":
            return _host_path(volume[kind])
        if kind == "persistentVolumeClaim":
            claim = self._claims / self._pod.metadata.namespace / str(volume[kind]["claimName"])
            claim.mkdir(parents=True, exist_ok=True)
            return claim
        folder = self._folder / str(volume["name"])
        if kind == "downwardAPI":
            downward = DownwardVolume(volume[kind], folder, self._fixed.get(volume["name"], {}))
            downward.write(self._pod)
            self._downward.append(downward)
            return folder
        data = {} if kind == "emptyDir" else await self._reader.read(kind, volume[kind])
        await asyncio.to_thread(_write_files, folder, volume.get(kind, {}), data)
        return folder


def _host_path(source: Json) -> Path:
    path, expected = Path(source["path"]), source.get("type", "")
    if expected == "FileOrCreate":
        path.touch()
    elif expected in ("", "DirectoryOrCreate") and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise ContainerConfigError(f"hostPath {path} does not exist")
    return path


def _write_files(folder: Path, source: Json, data: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for item in source.get("items") or [{"key": key, "path": key} for key in data]:
        if item["key"] not in data:
            if source.get("optional"):
                continue
            raise ContainerConfigError(
                f"volume {folder.name} asks for the absent key {item['key']}"
            )
        file = folder / item["path"]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_bytes(data[item["key"]])
        file.chmod(item.get("mode", source.get("defaultMode", 0o644)))
