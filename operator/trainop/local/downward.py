"""Keeps a downwardAPI volume's files in step with the pod's labels and annotations."""

import json
from collections.abc import Mapping
from pathlib import Path

from trainop.local.objects import Json, RawPod
from trainop.local.variables import field_value

_WHOLE_MAPS = ("metadata.labels", "metadata.annotations")


class DownwardVolume:
    """A folder with a file for each item. The files in `fixed` are added, and never change."""

    def __init__(self, source: Json, folder: Path, fixed: Mapping[str, str]) -> None:
        self._items = {item["path"]: item for item in source.get("items") or ()}
        self._default_mode = source.get("defaultMode", 0o644)
        self._folder = folder
        self._fixed = fixed
        self._written: dict[str, str] = {}

    def write(self, pod: RawPod) -> None:
        """Write the files whose text has changed."""
        self._folder.mkdir(parents=True, exist_ok=True)
        texts = {path: _text(pod, item["fieldRef"]) for path, item in self._items.items()}
        for path, text in {**texts, **self._fixed}.items():
            if self._written.get(path) != text:
                self._replace(path, text)
                self._written[path] = text

    def _replace(self, path: str, text: str) -> None:
        """Put a finished file in the place of the old one, so that no reader sees a part."""
        file = self._folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self._folder.with_name(f"{self._folder.name}.draft")
        draft.write_bytes(text.encode())
        draft.chmod(self._items.get(path, {}).get("mode", self._default_mode))
        draft.replace(file)


def _text(pod: RawPod, reference: Json) -> str:
    """Return one field's value, or a `key="value"` line for each label or annotation."""
    path = reference["fieldPath"]
    if path not in _WHOLE_MAPS:
        return field_value(pod, path)
    entries: Mapping[str, str] = getattr(pod.metadata, path.removeprefix("metadata."))
    return "\n".join(
        f"{key}={json.dumps(entries[key], ensure_ascii=False)}" for key in sorted(entries)
    )
