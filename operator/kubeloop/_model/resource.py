"""Typed, frozen views of Kubernetes objects.

A model declares only the fields that its user reads; the rest is dropped while the JSON is
parsed. That is what keeps a cache small, and why a cached object is never sent back whole.
"""

import dataclasses
import functools
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast, dataclass_transform

import pydantic
from pydantic import AliasGenerator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from kubeloop._model.field_names import check_keywords, json_names, unknown_field

T = TypeVar("T")

_WIRE_NAMES = ConfigDict(
    alias_generator=AliasGenerator(alias=to_camel, validation_alias=json_names),
    validate_by_name=True,
    serialize_by_alias=True,
    defer_build=True,
)
_TYPE_META = ("apiVersion", "api_version", "kind")


class Model(BaseModel):
    """A frozen part of an object: snake_case in Python, camelCase in JSON.

    The docstring under a field becomes its description in the CRD. Fields that the model does
    not declare are dropped on reading, but an unknown keyword to the constructor is a `TypeError`.
    A field such as `pod_ip` is read from `podIp` or `podIP`, and written as `podIp` unless it has
    a `Field(alias=...)`.
    """

    model_config = ConfigDict(**_WIRE_NAMES, frozen=True, use_attribute_docstrings=True)

    if not TYPE_CHECKING:  # Type checkers derive better signatures from the fields.

        def __init__(self, /, **data: Any) -> None:
            cls = type(self)
            # A subclass's own `__init__` is also called for decoding, with every key of the JSON.
            strict = not cls.__pydantic_custom_init__ and "extra" not in cls.model_config
            if strict and not data.keys() <= cls.__pydantic_fields__.keys():
                implied = _TYPE_META if issubclass(cls, Resource) else ()
                check_keywords(cls, data.keys() - implied)
            super().__init__(**data)

        # Without this mark pydantic would decode through `__init__`, in Python.
        __init__.__pydantic_base_init__ = True

        def model_copy(self, *, update=None, deep=False):
            """Return a copy with the fields of `update`, by their Python names, replaced."""
            cls = type(self)
            for name in update or ():
                known = name in cls.__pydantic_fields__ or hasattr(cls, name)
                if not known and "extra" not in cls.model_config:
                    raise unknown_field(cls, name, cls.__pydantic_fields__)
            return super().model_copy(update=update, deep=deep)

    def to_wire(self) -> dict[str, Any]:
        """Return the JSON form, without the fields that are `None`."""
        return self.model_dump(mode="json", exclude_none=True)


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
def compact(cls: type[T]) -> type[T]:
    """Declare a memory-efficient, read-only part of an object, for large caches.

    It decodes like a `Model` in about a fifth of the memory, but is a plain slotted dataclass
    with none of a model's methods.
    """
    decorate = pydantic.dataclasses.dataclass(
        config=_WIRE_NAMES, frozen=True, slots=True, kw_only=True
    )
    decorated: Any = decorate(cls)
    validate = decorated.__init__

    @functools.wraps(validate)
    def checked_init(self: T, /, *arguments: Any, **keywords: Any) -> None:
        check_keywords(decorated, keywords)
        try:
            validate(self, *arguments, **keywords)
        finally:
            if decorated.__init__ is not checked_init:  # pydantic's deferred build replaced it.
                decorated.__init__ = checked_init

    decorated.__init__ = checked_init
    return cast("type[T]", decorated)


class Key(NamedTuple):
    """Names an object of a known kind. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclasses.dataclass(frozen=True, slots=True)
class ResourceType:
    """The group, version and names of one kind. The core group is the empty string."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        """The `apiVersion` of objects of this kind."""
        return f"{self.group}/{self.version}" if self.group else self.version


@compact
class OwnerReference:
    """Points from a child to the object whose deletion removes it."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


@compact
class ObjectMeta:
    """An object's `metadata`, without `managedFields`. Its mappings are shared: never edit them."""

    name: str = ""
    generate_name: str | None = None
    """For an object with no name: a prefix, to which `create` adds five random characters."""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    annotations: Mapping[str, str] = dataclasses.field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None

    @property
    def controller(self) -> OwnerReference | None:
        """The one owner that manages this object, if it has one."""
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


def written_metadata(metadata: ObjectMeta) -> dict[str, Any]:
    """Return the JSON of metadata without its empty fields, which an apply would claim to own."""
    fields = _metadata_adapter().dump_python(metadata, mode="json")
    return {name: value for name, value in fields.items() if value}


@functools.cache
def _metadata_adapter() -> pydantic.TypeAdapter[ObjectMeta]:
    return pydantic.TypeAdapter(ObjectMeta)


class Resource(Model):
    """A kind of object, with the fields that you read.

        class Deployment(Resource, group="apps", version="v1", plural="deployments"):
            status: DeploymentStatus = DeploymentStatus()

    `kind` defaults to the class's name and `namespaced` to true.

    A subclass inherits its parent's type and can override parts of it, as in
    `class V2(Widget, version="v2")`. It declares a new kind if it gives a different `plural`, or
    both `plural` and `group`. A class that neither gives nor inherits a `plural` is abstract, and
    its keywords are the defaults for its subclasses.
    """

    resource_type: ClassVar[ResourceType]
    _type_defaults: ClassVar[Mapping[str, Any]] = {"group": "", "version": "v1"}

    metadata: ObjectMeta = ObjectMeta()

    def __init_subclass__(
        cls,
        *,
        group: str | None = None,
        version: str | None = None,
        plural: str | None = None,
        kind: str | None = None,
        namespaced: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init_subclass__(**options)
        keywords = {"group": group, "version": version, "kind": kind, "namespaced": namespaced}
        given: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
        parent: ResourceType | None = getattr(cls, "resource_type", None)
        if parent and (plural is None or (plural == parent.plural and group is None)):
            cls.resource_type = dataclasses.replace(parent, **given)
        elif plural is not None:
            parts = {"kind": cls.__name__, **cls._type_defaults, **given}
            cls.resource_type = ResourceType(plural=plural, **parts)
        else:
            cls._type_defaults = {**cls._type_defaults, **given}

    @property
    def key(self) -> Key:
        """The object's namespace and name."""
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def terminating(self) -> bool:
        """Whether the object has been deleted, and waits for a finalizer or a grace period."""
        return self.metadata.deletion_timestamp is not None

    def to_manifest(self) -> dict[str, Any]:
        """Return the JSON form with `apiVersion` and `kind`, as `kubectl apply` takes it."""
        header = {"apiVersion": self.resource_type.api_version, "kind": self.resource_type.kind}
        return header | self.to_wire() | {"metadata": written_metadata(self.metadata)}

    def controls(self, child: "Resource") -> bool:
        """Tell whether this object is a child's controller, comparing UIDs and not names."""
        owner = child.metadata.controller
        return owner is not None and owner.uid == self.metadata.uid

    def owner_reference(self) -> dict[str, Any]:
        """Return the entry of `ownerReferences` that makes this object a child's controller."""
        return {
            "apiVersion": self.resource_type.api_version,
            "kind": self.resource_type.kind,
            "name": self.metadata.name,
            "uid": self.metadata.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }


class Untyped(Resource, extra="allow"):
    """A resource that keeps every top-level field as plain JSON, read as `obj["spec"]`.

    It takes several times the memory of a model that declares only what it needs.
    """

    def __getitem__(self, field: str) -> Any:
        return (self.model_extra or {})[field]

    def get(self, field: str, default: Any = None) -> Any:
        """Return a top-level field by its JSON name, or `default` if the object lacks it."""
        return (self.model_extra or {}).get(field, default)
