"""Decodes an AdmissionReview, calls the webhook's function, and builds the response."""

import base64
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from kubeloop._client import codec
from kubeloop._model.patches import json_patch
from kubeloop._model.resource import Resource
from kubeloop._util.callbacks import await_if_needed

R = TypeVar("R", bound=Resource)
Operation: TypeAlias = Literal["CREATE", "UPDATE", "DELETE"]


class Denied(Exception):
    """Raise this from a webhook to reject the request. The user is shown its text."""


@dataclass(frozen=True)
class Review(Generic[R]):
    """An admission request: a write that waits for the webhook's decision."""

    operation: Operation
    object: R
    """The object as it would be stored; in a deletion, as it is stored."""
    old: R | None
    """In an update, the stored object. It is `None` if that does not decode, to allow a fix."""
    user: str
    groups: tuple[str, ...]
    dry_run: bool
    warnings: list[str]
    """Append to this, and kubectl prints the lines whether or not the write is allowed."""


Validator: TypeAlias = Callable[[Review[R]], Awaitable[None]]
Mutator: TypeAlias = Callable[[Review[R]], Awaitable[Mapping[str, Any] | None]]


@dataclass(frozen=True)
class Hook(Generic[R]):
    """One webhook: its function, and the kind and operations that it covers."""

    name: str
    model: type[R]
    function: Mutator[R]
    mutating: bool
    operations: Sequence[Operation]
    fail_open: bool

    @property
    def path(self) -> str:
        """The URL path at which it is served."""
        return f"/{self.name}"

    async def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `response` of an `AdmissionReview`."""
        warnings: list[str] = []
        response: dict[str, Any] = {"uid": request["uid"], "allowed": True, "warnings": warnings}
        try:
            patch: object = await await_if_needed(self.function(self._review(request, warnings)))
        except Denied as denial:
            return response | {"allowed": False, "status": {"code": 403, "message": str(denial)}}
        if isinstance(patch, Exception) or (patch is False and not self.mutating):
            # The author meant to reject the write. Ignoring the result would silently allow it.
            raise TypeError(f"a webhook returned {patch!r}: raise Denied to reject a write")
        if self.mutating and patch:
            operations = codec.encode(json_patch(request["object"], codec.plain(patch)))
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(operations).decode()}
        return response

    def _review(self, request: Mapping[str, Any], warnings: list[str]) -> Review[R]:
        new, old = request.get("object"), request.get("oldObject")
        obj = codec.try_decode(self.model, new or old)
        if isinstance(obj, codec.Undecodable):
            raise Denied(f"the {self.model.resource_type.kind} cannot be read: {obj}")
        before = codec.try_decode(self.model, old) if new and old else None
        user = request.get("userInfo") or {}
        return Review(
            operation=request["operation"],
            object=obj,
            old=None if isinstance(before, codec.Undecodable) else before,
            user=user.get("username", ""),
            groups=tuple(user.get("groups") or ()),
            dry_run=bool(request.get("dryRun")),
            warnings=warnings,
        )
