"""Loads job manifests, and rejects what the API server would. Errors name the file and field."""

import dataclasses
import difflib
import functools
import itertools
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import pydantic_core

import kubeloop
from kubeloop import Key, Model, Resource, Violation
from trainop.errors import UserError
from trainop.files import yaml_text
from trainop.files.limits import MAX_ANNOTATION_BYTES, MAX_REQUEST_BYTES, mib
from trainop.files.reading import file_error, read_documents
from trainop.jobs import Kind
from trainop.kinds import all_kinds
from trainop.shape import shape_errors
from trainop_api import Job, rules

M = TypeVar("M", bound=Model)

_MAX_PROBLEMS = 20
_STRING = {"type": "string"}
_ANY_MAPPING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_ANY_OBJECT = {
    **_ANY_MAPPING,
    "properties": {"apiVersion": _STRING, "kind": _STRING, "metadata": _ANY_MAPPING},
    "required": ["apiVersion", "kind", "metadata"],
}
_METADATA = {
    "type": "object",
    "properties": {
        "name": _STRING,
        "generateName": _STRING,
        "namespace": _STRING,
        "labels": {"type": "object", "additionalProperties": _STRING},
        "annotations": {"type": "object", "additionalProperties": _STRING},
        "finalizers": {"type": "array", "items": _STRING},
    },
}
# These fields are dropped, so that the output of `kubectl get -o yaml` can be read again.
_SERVER_SET_METADATA = {
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
}


@dataclasses.dataclass(frozen=True)
class Manifest:
    """A job that the API server would accept."""

    kind: Kind
    job: Job
    """With `generateName`, its name ends in `xxxxx` where the cluster's will be random."""
    document: dict[str, Any]
    """The body of the request that creates it."""
    source: str = ""
    """The name of the file that it came from."""

    @property
    def size(self) -> int:
        """The size of that request, in bytes."""
        return _request_size(self.document)


@dataclasses.dataclass(frozen=True)
class Manifests:
    """The documents of one file or several."""

    jobs: list[Manifest]
    others: list[dict[str, Any]]
    """ConfigMaps and the like. Only their size, `apiVersion`, `kind` and `metadata` are checked,
    unless a kind of job can name them."""

    @property
    def documents(self) -> list[dict[str, Any]]:
        """All in the order in which to create them: namespaces first, and the jobs last."""
        others = sorted(self.others, key=lambda other: other["kind"] != "Namespace")
        return [*others, *(each.document for each in self.jobs)]

    def in_namespace(self, namespace: str) -> list[dict[str, Any]]:
        """Return `documents`, with the namespace, if one is given, for those that name none."""
        where = {"namespace": namespace} if namespace else {}
        return [
            each if each["kind"] == "Namespace" else each | {"metadata": each["metadata"] | where}
            for each in self.documents
        ]


class _Rejected(Exception):
    """One document is invalid."""

    def __init__(self, problems: Iterable[Violation]) -> None:
        self.problems = list(problems)


def load(path: str | Path, kinds: Sequence[Kind] | None = None) -> Manifests:
    """Read a file with at least one job, or standard input for `-`. Raises `UserError`."""
    return load_all([path], kinds)


def load_all(paths: Sequence[str | Path], kinds: Sequence[Kind] | None = None) -> Manifests:
    """Read files that hold at least one job among them. Raises `UserError`."""
    return check(((path, read_documents(path)) for path in paths), kinds)


def check(
    sources: Iterable[tuple[str | Path, Iterable[Any]]], kinds: Sequence[Kind] | None = None
) -> Manifests:
    """Validate documents, given with the name by which an error calls their source."""
    kinds = all_kinds() if kinds is None else kinds
    found, names = Manifests([], []), []
    for name, documents in sources:
        names.append(name)
        _add(found, name, list(_flatten_lists(documents)), kinds)
    if not found.jobs:
        known = ", ".join(kind.name for kind in kinds)
        errors = (_error(name, [f"holds no job: the kinds are {known}"]) for name in names)
        raise UserError("\nerror: ".join(map(str, errors)))
    return found


def _add(found: Manifests, path: str | Path, documents: list[Any], kinds: Sequence[Kind]) -> None:
    problems: list[str] = []
    taken = {(each.kind.name, each.job.key) for each in found.jobs}
    for number, document in enumerate(documents, start=1):
        try:
            if kind := _kind_of(document, kinds):
                manifest = _manifest(document, kind, taken)
                found.jobs.append(dataclasses.replace(manifest, source=str(path)))
                taken.add((kind.name, manifest.job.key))
            else:
                _reject_if_any(_size_errors(document))
                if model := _reference_model(document, kinds):
                    document = _checked_reference(document, model)
                found.others.append(document)
        except _Rejected as rejection:
            where = f"document {number}: " if len(documents) > 1 else ""
            problems += (f"{where}{problem}" for problem in rejection.problems)
            if len(problems) > _MAX_PROBLEMS:
                break
    if problems:
        raise _error(path, problems)


def as_json(document: Mapping[str, Any]) -> Any:
    """Return a manifest that Python code has built as a file would give it, with no nulls."""
    try:
        return yaml_text.parse(pydantic_core.to_json(dict(document), by_alias=True))[0]
    except ValueError as error:
        raise file_error("the manifest", [str(error)]) from None


def load_model(path: str | Path, model: type[M]) -> M:
    """Read a file of at most one document as `model`, and validate it. Raises `UserError`."""
    documents = read_documents(path) or [{}]
    if len(documents) > 1:
        raise _error(path, [f"must hold one document, not {len(documents)}"])
    try:
        _reject_if_any(shape_errors(documents[0], kubeloop.schema(model)))
        decoded = _decode(documents[0], model)
        _reject_if_any(kubeloop.violations(decoded))
    except _Rejected as rejection:
        raise _error(path, [str(problem) for problem in rejection.problems]) from None
    return decoded


def _error(path: str | Path, problems: Sequence[str]) -> UserError:
    more = ["and more problems"] if len(problems) > _MAX_PROBLEMS else []
    return file_error(path, [*problems[:_MAX_PROBLEMS], *more])


def _reject_if_any(problems: Iterable[Violation]) -> None:
    if found := list(itertools.islice(problems, _MAX_PROBLEMS + 1)):
        raise _Rejected(found)


def _request_size(document: dict[str, Any]) -> int:
    return len(json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode())


def _size_errors(document: dict[str, Any]) -> Iterator[Violation]:
    """Yield what the API server rejects for its size, in an object of any kind."""
    if (size := _request_size(document)) > MAX_REQUEST_BYTES:
        limit = f"the API server's limit of {MAX_REQUEST_BYTES:,} ({mib(MAX_REQUEST_BYTES)})"
        yield Violation("", f"the {document['kind']} is {size:,} bytes as JSON, over {limit}")
    elif isinstance(annotations := document["metadata"].get("annotations"), dict):
        size = sum(len(f"{key}{value}".encode()) for key, value in annotations.items())
        if size > MAX_ANNOTATION_BYTES:
            limit = f"the API server's limit of {MAX_ANNOTATION_BYTES:,}"
            yield Violation("metadata.annotations", f"are {size:,} bytes in all, over {limit}")


def _flatten_lists(documents: Iterable[Any]) -> Iterator[Any]:
    for document in documents:
        is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
        if is_list and isinstance(document.get("items"), list):
            yield from document["items"]
        else:
            yield document


def _kind_of(document: Any, kinds: Sequence[Kind]) -> Kind | None:
    """Return the document's kind, or None for something that was not meant as a job."""
    if not isinstance(document, dict):
        raise _Rejected([Violation("", "must be a mapping with apiVersion, kind and metadata")])
    _reject_if_any(shape_errors(document, _ANY_OBJECT))
    name, group = document["kind"], document["apiVersion"].partition("/")[0]
    by_name = {kind.name.lower(): kind for kind in kinds}
    if (kind := by_name.get(name.lower())) is None:
        is_foreign = all(group != each.model.resource_type.group for each in kinds)
        if is_foreign or _reference_model(document, kinds):
            return None
        models = (model for each in kinds for model in (each.model, *each.references))
        served = {model.resource_type.kind.lower(): model.resource_type for model in models}
        close = difflib.get_close_matches(name.lower(), served, n=1, cutoff=0.8)
        if close and served[close[0]].kind == name:
            raise _Rejected([Violation("apiVersion", f"must be {served[close[0]].api_version}")])
        known = f"the kinds are {', '.join(each.name for each in kinds)}"
        hint = f"did you mean {served[close[0]].kind}?" if close else known
        shown = name if name.isalnum() else repr(name)  # A stray space would be invisible.
        raise _Rejected([Violation("kind", f"{shown} is not served here: {hint}")])
    wanted = {"kind": [kind.name], "apiVersion": list(_versions(kind))}
    _reject_if_any(
        Violation(key, f"must be {rules.in_words(choices)}")
        for key, choices in wanted.items()
        if document[key] not in choices
    )
    return kind


def _versions(kind: Kind) -> dict[str, type[Job]]:
    return {model.resource_type.api_version: model for model in kind.model.versions()}


def _reference_model(document: dict[str, Any], kinds: Sequence[Kind]) -> type[Resource] | None:
    models = (model for kind in kinds for model in kind.references)
    wanted = document["apiVersion"], document["kind"]
    return next(
        (m for m in models if (m.resource_type.api_version, m.resource_type.kind) == wanted), None
    )


def _checked_reference(given: dict[str, Any], model: type[Resource]) -> dict[str, Any]:
    document = _as_written(given)
    _reject_if_any(shape_errors(document, _schema(model)))
    if not document["metadata"].get("name"):
        raise _Rejected([Violation("metadata.name", "is required")])
    _reject_if_any(kubeloop.violations(_decode(document, model)))
    return document


def _as_written(given: dict[str, Any]) -> dict[str, Any]:
    """Return an object without what the API server adds."""
    metadata = {k: v for k, v in given["metadata"].items() if k not in _SERVER_SET_METADATA}
    return {k: v for k, v in given.items() if k != "status"} | {"metadata": metadata}


def _manifest(given: dict[str, Any], kind: Kind, taken: Container[tuple[str, Key]]) -> Manifest:
    document = _as_written(given)
    metadata = document["metadata"]
    _reject_if_any(_size_errors(document))
    model = _versions(kind)[given["apiVersion"]]
    _reject_if_any(shape_errors(document, _schema(model)))

    name = metadata.get("name")
    if not name and not metadata.get("generateName"):
        raise _Rejected([Violation("metadata.name", "is required")])
    named = {**metadata, "name": name or f"{metadata['generateName'][:58]}xxxxx"}
    job: Job = _decode({**document, "metadata": named}, model)
    _reject_if_any(_with_role_hints(kubeloop.violations(job), job, kind))
    if name and (kind.name, job.key) in taken:
        raise _Rejected(
            [Violation("metadata.name", f"an earlier {kind.name} is also named {name}")]
        )
    return Manifest(kind, job, document)


@functools.cache
def _schema(model: type[Resource]) -> dict[str, Any]:
    schema = kubeloop.schema(model)
    schema["properties"].pop("status", None)
    schema["properties"]["metadata"] = _METADATA
    schema["required"] = ["spec"]
    return schema


def _decode(document: Any, model: type[M]) -> M:
    try:
        return model.model_validate(document)
    except pydantic.ValidationError as error:  # a model may be stricter than its schema says
        problems = error.errors()
        raise _Rejected(
            Violation(".".join(map(str, p["loc"])), p["msg"]) for p in problems
        ) from None


def _with_role_hints(found: list[Violation], job: Job, kind: Kind) -> list[Violation]:
    """Replace a violation of the `roles` rule by one for each unknown role, with its spelling."""
    if not kind.roles:
        return found
    field = f"spec.{job.replica_key()}"
    generic = Violation(field, rules.roles(*kind.roles).message)
    if generic not in found:
        return found
    spellings = {role.lower(): role for role in kind.roles}
    hints = []
    for role in (role for role in job.replica_specs if role not in kind.roles):
        close = difflib.get_close_matches(role.lower(), spellings, n=1)
        hint = f"write {spellings[close[0]]}" if close else generic.message
        hints.append(Violation(f"{field}[{role}]", f"unknown role: {hint}"))
    return [*hints, *(each for each in found if each != generic)]
