"""Typed, frozen views of Kubernetes objects.

A model declares only the fields that its user reads; the rest is dropped while the JSON is
parsed. That is what keeps a cache small, and why a cached object is never sent back whole.
"""

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, TypeVar, cast, dataclass_transform

import pydantic
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

T = TypeVar("T")

_WIRE_NAMES = ConfigDict(
    alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
)


class Model(BaseModel):
    """A frozen part of an object: snake_case in Python, camelCase on the wire.

    The docstring under a field becomes its description in the CRD. Fields that the model does
    not declare are dropped on reading.
    """

    model_config = ConfigDict(**_WIRE_NAMES, frozen=True, use_attribute_docstrings=True)

    def to_wire(self) -> dict[str, Any]:
        """Return the JSON form, without the fields that are `None`."""
        return self.model_dump(mode="json", exclude_none=True)


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
def compact(cls: type[T]) -> type[T]:
    """Declare a read-only part that a cache holds by the thousand.

    It decodes like a `Model` in about a fifth of the memory, but is a plain slotted dataclass
    with none of a model's methods.
    """
    decorate = pydantic.dataclasses.dataclass(
        config=_WIRE_NAMES, frozen=True, slots=True, kw_only=True
    )
    return cast("type[T]", decorate(cls))


class Key(NamedTuple):
    """Names an object of a known kind. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclasses.dataclass(frozen=True, slots=True)
class ResourceType:
    """Where the API server keeps one kind. The core group is the empty string."""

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


class Resource(Model):
    """A kind of object, with the fields that you read.

        class Deployment(Resource, group="apps", version="v1", plural="deployments"):
            status: DeploymentStatus = DeploymentStatus()

    `kind` defaults to the class's name and `namespaced` to true. A subclass that names no
    `plural` keeps its parent's type, or is abstract if the parent has none.
    """

    resource_type: ClassVar[ResourceType]

    metadata: ObjectMeta = ObjectMeta()

    def __init_subclass__(
        cls,
        *,
        group: str = "",
        version: str = "v1",
        plural: str | None = None,
        kind: str | None = None,
        namespaced: bool = True,
        **options: Any,
    ) -> None:
        super().__init_subclass__(**options)
        if plural is not None:
            cls.resource_type = ResourceType(
                group, version, kind or cls.__name__, plural, namespaced
            )

    @property
    def key(self) -> Key:
        """The object's namespace and name."""
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def terminating(self) -> bool:
        """Whether the object has been deleted, and waits for a finalizer or a grace period."""
        return self.metadata.deletion_timestamp is not None

    def controls(self, child: "Resource") -> bool:
        """Tell whether this very object, and not an earlier namesake, is a child's controller."""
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
        """Return a top-level field by its wire name, or `default` if the object lacks it."""
        return (self.model_extra or {}).get(field, default)
