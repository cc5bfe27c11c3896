"""Turns what `install_crds` is given into manifests."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from kubeloop import Resource, crd

from .errors import EnvtestError

CrdSource: TypeAlias = Mapping[str, Any] | type[Resource] | str | os.PathLike[str]

_SUFFIXES = (".json", ".yaml", ".yml")
_WRITTEN_METADATA = ("name", "labels", "annotations")


class _Loader(yaml.CSafeLoader):
    """Reads a date, and the bare `=` of some CRDs' enums, as the strings that kubectl sees."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def manifests_of(sources: Iterable[CrdSource]) -> list[Mapping[str, Any]]:
    """Return the CRDs of models, manifests, files and folders, or raise `EnvtestError`."""
    manifests: list[Mapping[str, Any]] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            manifests += _read_path(Path(source))
        else:
            manifests.append(source if isinstance(source, Mapping) else crd(source))
    return manifests


def _read_path(path: Path) -> list[Mapping[str, Any]]:
    files = sorted(f for f in path.iterdir() if f.suffix in _SUFFIXES) if path.is_dir() else [path]
    found = [manifest for file in files for manifest in _crds_in(_read_file(file))]
    if not found:
        raise EnvtestError(f"{path} holds no CustomResourceDefinition")
    return found


def _read_file(file: Path) -> list[Any]:
    try:
        return list(yaml.load_all(file.read_bytes(), _Loader))
    except OSError as error:
        raise EnvtestError(f"cannot read {file}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise EnvtestError(f"{file} is not valid YAML: {error}") from None


def _crds_in(documents: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the CRDs, also from a `List`, without what `kubectl get -o yaml` adds to them."""
    for document in documents:
        match document:
            case {"kind": "CustomResourceDefinition", "metadata": dict(metadata)}:
                kept = {name: metadata[name] for name in _WRITTEN_METADATA if name in metadata}
                yield document | {"metadata": kept}
            case {"items": list(items)}:
                yield from _crds_in(items)
