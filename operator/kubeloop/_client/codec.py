"""Encodes and decodes the API server's JSON. It does no I/O.

On the fast path, the prefilter drops the fields that a model does not declare, and pydantic reads
the remaining bytes. Errors, bookmarks and undecodable objects go through plain dictionaries.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python

from kubeloop._client.prefilter import prefilter_for
from kubeloop._model.errors import KubeError, Unreachable, from_status
from kubeloop._model.resource import (
    Key,
    Model,
    ObjectMeta,
    Resource,
    ResourceType,
    Untyped,
    compact,
)
from kubeloop._util.lines import LineSplitter

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

JSON = "application/json"
_CHANGES = frozenset({"ADDED", "MODIFIED", "DELETED"})
_EMPTY_PAGE_BYTES = 512
_LIST_HEAD_BYTES = 4096


class GeneratedModel(Protocol):
    """A model of kubernetes-asyncio, such as `V1Pod`."""

    @property
    def attribute_map(self) -> Mapping[str, str]:
        """The JSON name of each attribute."""


Body: TypeAlias = Mapping[str, Any] | Model | GeneratedModel
"""An object to write: plain JSON, a `Model` or a kubernetes-asyncio model, nested in any mix."""


class Undecodable(KubeError):
    """A stored object does not fit its model. `metadata` names it; the text names the field."""

    def __init__(self, metadata: ObjectMeta, error: Exception) -> None:
        super().__init__(explain(error))
        self.metadata = metadata

    @property
    def key(self) -> Key:
        """The object's namespace and name."""
        return Key(self.metadata.namespace, self.metadata.name)


def explain(error: Exception) -> str:
    """Describe the invalid fields in one line, without their values, which may be secret."""
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors(include_input=False, include_url=False)[:5]
    )


@functools.cache
def accept(model: type[Resource], *, listing: bool) -> str:
    """Return the `Accept` header. It asks for only metadata if that is all the model declares."""
    if model.model_fields.keys() != {"metadata"} or issubclass(model, Untyped):
        return JSON
    kind = "PartialObjectMetadataList" if listing else "PartialObjectMetadata"
    return f"{JSON};as={kind};g=meta.k8s.io;v=v1,{JSON}"


def encode(value: Any) -> bytes:
    """Return JSON. A `None` in a mapping is kept, since it deletes in a merge patch."""
    return to_json(value, by_alias=True, exclude_none=True, fallback=_fields)


def plain(value: Any) -> Any:
    """Return what `encode` would send, as dictionaries and lists."""
    return to_jsonable_python(value, by_alias=True, exclude_none=True, fallback=_fields)


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Model):
        return value.to_wire()
    if not hasattr(value, "attribute_map"):
        raise TypeError(f"a {type(value).__name__} cannot be sent to the API server")
    pairs = ((wire, getattr(value, name)) for name, wire in value.attribute_map.items())
    return {wire: item for wire, item in pairs if item is not None}


def manifest(resource: ResourceType, body: Body) -> dict[str, Any]:
    """Return `body` with its kind filled in. The top level and `metadata` are safe to edit."""
    fields = _fields(body)
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, Mapping):
        metadata = plain(metadata)
    fields["metadata"] = {name: value for name, value in metadata.items() if value}
    fields["apiVersion"], fields["kind"] = resource.api_version, resource.kind
    return fields


def decode(model: type[R], data: bytes) -> R:
    """Decode one object, or raise `Undecodable`."""
    try:
        obj: R = _reader(cast("Any", model))(data)
    except Exception as error:  # A model's own validators can raise anything.
        raise Undecodable(_parse(Resource, data).metadata, error) from None
    return obj


def try_decode(model: type[R], obj: Any) -> R | Undecodable:
    """Decode parsed JSON, and return the error instead of raising it."""
    try:
        return decode(model, to_json(obj))
    except Undecodable as error:
        return error.with_traceback(None)


@functools.cache
def _reader(shape: Any, *parameters: Any) -> Callable[[bytes], Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(shape[parameters] if parameters else shape)
    adapter.rebuild()
    prefilter = prefilter_for(adapter.core_schema)

    def read(data: bytes) -> Any:
        try:
            return adapter.validate_json(prefilter(data))
        except (Exception, KeyboardInterrupt):
            raise
        except BaseException as error:  # A validator's `sys.exit()` must not end the watch.
            raise RuntimeError(f"a validator raised {error!r}") from error

    return read


def _parse(shape: type[T], data: bytes, *parameters: Any) -> T:
    try:
        parsed: T = _reader(cast("Any", shape), *parameters)(data)
    except ValidationError as error:
        raise Unreachable(f"the reply is not from a Kubernetes API: {explain(error)}") from None
    return parsed


@compact
class ListMeta:
    """A list's resource version and continue token."""

    resource_version: str = ""
    next_page: str = field(default="", metadata={"alias": "continue"})


@dataclass(slots=True)
class Page(Generic[T]):
    """One reply to a list request."""

    metadata: ListMeta
    items: list[T] | None = None


@dataclass(slots=True)
class _ListHead:
    metadata: ListMeta


def decode_list_metadata(data: bytes) -> ListMeta:
    """Decode only a page's metadata. If it precedes the items, they are not even scanned.

    It does for built-in kinds. The keys of a list of custom resources are in alphabetical order.
    """
    head, items_key, _ = data[:_LIST_HEAD_BYTES].partition(b'"items":')
    is_in_head = items_key and b'"metadata":' in head
    return _parse(_ListHead, head.rstrip(b", ") + b"}" if is_in_head else data).metadata


def decode_page(model: type[R], data: bytes) -> Page[R | Undecodable]:
    """Decode a page of a list. An object that does not decode becomes an `Undecodable` item."""
    if len(data) < _EMPTY_PAGE_BYTES and not (page := _parse(Page, data, Any)).items:
        return page  # A kind with no objects needs no validator, which can take a megabyte.
    try:
        return _parse(Page, data, model)
    except Exception:
        page = _parse(Page, data, Any)
        return Page(page.metadata, [try_decode(model, item) for item in page.items or ()])


@dataclass(slots=True)
class Frame(Generic[T]):
    """One event of a watch."""

    type: str
    object: T


def decode_frame(model: type[R], line: bytes) -> Frame[R | Undecodable]:
    """Decode a line of a watch, or raise the error that it carries.

    In a bookmark's object, only the resource version is set.
    """
    try:
        frame = _parse(Frame, line, model)
        if frame.type in _CHANGES:
            return frame
    except Exception:
        pass
    frame = _parse(Frame, line, dict[str, Any])
    if frame.type == "ERROR":
        raise from_status(frame.object)
    return Frame(frame.type, try_decode(model, frame.object))


def decode_deletion(data: bytes) -> ObjectMeta:
    """Decode the reply to a delete, which is either the object or a `Status` that names it."""
    reply = from_json(data)
    if reply.get("kind") == "Status":
        return ObjectMeta(uid=(reply.get("details") or {}).get("uid", ""))
    return Resource.model_validate(reply).metadata


class Lines(LineSplitter):
    """Splits a watch stream into its events, one to a line."""

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the lines that `chunk` completes, except blank ones."""
        return itertools.filterfalse(bytes.isspace, super().feed(chunk))
