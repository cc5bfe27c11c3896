"""Markers add to a CRD what types cannot express, like kubebuilder's marker comments.

A marker on a field goes in its `Annotated[...]`. Markers on a whole model are returned by its
class method `crd_markers()`. None of them changes how a model decodes: whatever the API server
has stored stays readable, even after a rule is added.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

import pydantic

Path = tuple[str, ...]

EACH = "*"
"""The step of a path that stands for every item of a list or value of a map."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """A CEL expression over `self` that the API server requires to be true.

        replicas: Annotated[int, Rule("self >= 0", "may not be negative")] = 1

    A rule on an absent field is not evaluated. Rules need Kubernetes 1.30 or newer. The API server
    rejects a CRD whose rules loop over a list or map of unbounded size: bound it with `Keywords`.
    """

    cel: str
    message: str
    check: Callable[[Any], object] | None = None
    """The same test on the value's JSON form, for `violations`, which skips a rule without one."""

    _: dataclasses.KW_ONLY
    on: Literal["write", "create", "update"] = "write"
    """When the rule applies. `write` checks every new or changed value, so an object that already
    breaks the rule can still be edited in other fields. `create` checks only a value that was
    absent before. `update` checks only one that was present, and may read it as `oldSelf`."""

    at: str = ""
    """Applies the rule to a nested field: a dotted path of JSON names, with `*` for every item."""

    field: str = ""
    """The field below `self` that the error names, as in `.size` or `['Worker'].replicas`."""


class Keywords:
    """OpenAPI keywords that only the API server applies, as in `Keywords(maxItems=20, default=[])`.

    This is how a field of your own gets a schema default, which is stored in every object and seen
    by every client. A Python default is not put in the CRD. `at` is as for `Rule`.
    """

    def __init__(
        self, keywords: Mapping[str, Any] | None = None, /, *, at: str = "", **named: Any
    ) -> None:
        self.keywords = {**(keywords or {}), **named}
        self.at = at


@dataclasses.dataclass(frozen=True)
class SchemaOf:
    """Gives a plain mapping the schema of a kubernetes-asyncio model, such as `V1PodTemplateSpec`.

    The API server then rejects a misspelt field, and Python keeps every field that was stored.
    A pod template has the defaults that controller-gen gives it, such as a port's `protocol`.
    The schema has no descriptions, and server-side apply replaces its lists whole.
    """

    model: str


@dataclasses.dataclass(frozen=True)
class ExtraField:
    """Adds a field to what `SchemaOf` gives, such as one that Kubernetes has since removed.

    Without it, the API server would drop that field from stored objects. `at` is as for `Rule`.
    """

    name: str
    schema: Mapping[str, Any]
    at: str = ""


@dataclasses.dataclass(frozen=True)
class Column:
    """A column of `kubectl get`, or only of `-o wide`. Any column replaces the default, Age."""

    name: str
    json_path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    wide: bool = False


@dataclasses.dataclass(frozen=True)
class Scale:
    """The `scale` subresource, as JSON paths. An HPA needs `selector`; `kubectl scale` does not."""

    spec_replicas: str
    status_replicas: str
    selector: str | None = None


@dataclasses.dataclass(frozen=True)
class ShortName:
    """Another name that kubectl accepts for the kind."""

    name: str


@dataclasses.dataclass(frozen=True)
class Category:
    """A group of kinds that `kubectl get NAME` lists together."""

    name: str


Marker = Rule | Keywords | SchemaOf | ExtraField | Column | Scale | ShortName | Category
"""Anything that `crd_markers()` may return."""


@functools.cache
def markers_of(model: type[pydantic.BaseModel]) -> tuple[tuple[Path, Marker], ...]:
    """Return every marker in and below a model, each with the path of the value that it is for."""
    model.model_rebuild()
    return tuple(_walk(model, (), frozenset()))


def _walk(annotation: Any, path: Path, ancestors: frozenset[type]) -> Iterator[tuple[Path, Marker]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        yield from _annotated(arguments[0], arguments[1:], path, ancestors)
    elif origin in (typing.Union, types.UnionType):
        for member in arguments:
            yield from _walk(member, path, ancestors)
    elif isinstance(origin, type) and arguments:
        element = arguments[-1] if issubclass(origin, Mapping) else arguments[0]
        yield from _walk(element, (*path, EACH), ancestors)
    elif hasattr(annotation, "__pydantic_fields__") and annotation not in ancestors:
        for name, field in annotation.__pydantic_fields__.items():
            below = (*path, field.alias or name)
            yield from _annotated(field.annotation, field.metadata, below, ancestors | {annotation})
        yield from _with_paths(getattr(annotation, "crd_markers", tuple)(), path)
    elif hasattr(annotation, "__value__"):  # the `type` statement
        yield from _walk(annotation.__value__, path, ancestors)


def _annotated(
    annotation: Any, metadata: Iterable[object], path: Path, ancestors: frozenset[type]
) -> Iterator[tuple[Path, Marker]]:
    # An explicit schema replaces the type's own, including the markers inside the type.
    if not any(isinstance(item, pydantic.WithJsonSchema) for item in metadata):
        yield from _walk(annotation, path, ancestors)
    yield from _with_paths(metadata, path)


def _with_paths(metadata: Iterable[object], path: Path) -> Iterator[tuple[Path, Marker]]:
    for item in metadata:
        if isinstance(item, Rule | Keywords | ExtraField) and item.at:
            yield (*path, *item.at.split(".")), item
        elif isinstance(item, Marker):
            yield path, item
