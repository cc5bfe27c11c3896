"""Typed requests to the API server. Nothing here is cached."""

import builtins
import os
import random
import types
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast, overload
from urllib.parse import quote

from pydantic_core import from_json

from kubeloop._client import codec
from kubeloop._client.codec import Body, Undecodable
from kubeloop._client.context import WriteObserver, current_scope
from kubeloop._client.credentials import Access, Credentials
from kubeloop._client.impersonation import checked_headers
from kubeloop._client.listing import list_all
from kubeloop._client.paths import collection_path, group_path, object_path
from kubeloop._client.request import ApiRequest
from kubeloop._client.transport import Transport
from kubeloop._client.waiting import wait_until
from kubeloop._client.watch import Change, watching
from kubeloop._model.errors import ConfigError, NotFound, NotServed
from kubeloop._model.resource import Key, Resource, ResourceType, Untyped
from kubeloop._model.selectors import Fields, Selection, Selector
from kubeloop._util.callbacks import require_plain_function, to_seconds
from kubeloop._util.ratelimit import FairSlots, TokenBucket

R = TypeVar("R", bound=Resource)
PatchType: TypeAlias = Literal["merge", "json", "strategic"]
Patch: TypeAlias = Body | Sequence[Mapping[str, Any]]

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
_PODS = ResourceType("", "v1", "Pod", "pods")


class Client:
    """A connection to one cluster. Open it with `async with Client.connect() as client`.

    An empty `namespace` means the client's own, except that `list` and `watch` take it as all.
    After a write in a reconcile, that object's next reconcile waits until the caches show it.
    """

    def __init__(self, transport: Transport | None) -> None:
        self._transport = transport
        self._discovered: dict[tuple[str, str], type[Untyped]] = {}

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        *,
        max_in_flight: int = 64,
        qps: float | None = None,
        burst: int | None = None,
        timeout: float = 30.0,
        user_agent: str = "kubeloop",
        idle_timeout: float = 60.0,
        max_page_size: int = 1000,
        credentials_interval: float = 60.0,
        fair: bool = False,
    ) -> AsyncIterator[Self]:
        """Connect with `kubeconfig`, else `$KUBECONFIG`, in-cluster settings or `~/.kube/config`.

        At most `max_in_flight` requests run at once, shared fairly among reconciles, and each try
        gets `timeout` seconds. Fewer writes are sent at once while the server is slow to answer.
        There is no rate limit unless `qps` is given; `burst` defaults to one and a half times
        that. Watches and the Lease are outside these limits. No request is made here, so a cluster
        that is down shows only on first use.

        An unused connection is closed after `idle_timeout` seconds. Keep that below the 90 after
        which the API server closes it. Lists are read in pages of at most `max_page_size` objects,
        and tokens and certificates are read again every `credentials_interval` seconds.

        With `fair`, a namespace whose requests hang delays no other: one that has less than an
        equal share of `max_in_flight` may go beyond it. A write raises `Unreachable` in place of
        waiting behind others of its namespace that have had no answer for five seconds.
        """
        transport = Transport(
            await Credentials.find(kubeconfig, context, credentials_interval),
            slots=FairSlots(max_in_flight),
            rate=TokenBucket(qps, burst or max(1, round(1.5 * qps))) if qps else None,
            timeout=timeout,
            user_agent=user_agent,
            idle_timeout=idle_timeout,
            max_page_size=max_page_size,
            fair=fair,
        )
        try:
            yield cls(transport)
        finally:
            await transport.close()

    @classmethod
    def offline(cls) -> Self:
        """Return a client with no cluster, to build a manager and print what it declares."""
        return cls(None)

    @property
    def is_online(self) -> bool:
        """False for a client from `offline`."""
        return self._transport is not None

    @property
    def transport(self) -> Transport:
        """Internal. The HTTP layer."""
        if self._transport is None:
            raise ConfigError("this client is offline: open one with Client.connect()")
        return self._transport

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._access.server

    @property
    def namespace(self) -> str:
        """The namespace of the kubeconfig's context or the service account, else `default`."""
        return self._transport.credentials.access.namespace if self._transport else "default"

    def impersonate(
        self,
        user: str,
        *,
        groups: Iterable[str] = (),
        uid: str = "",
        extra: Mapping[str, Iterable[str]] | None = None,
    ) -> Self:
        """Return a client whose requests have only another user's permissions, like `kubectl --as`.

        A service account is `system:serviceaccount:NAMESPACE:NAME`. This client needs the
        `impersonate` permission. The new one shares its connections and limits, and closes with it.
        """
        headers = checked_headers(user, uid, groups, extra or {})
        return type(self)(self._transport and self._transport.impersonating(headers))

    async def get(
        self, model: type[R], name: str, namespace: str = "", subresource: str | None = None
    ) -> R:
        """Read one object, or raise `NotFound`."""
        path = object_path(model.resource_type, self._key(model, name, namespace), subresource)
        return codec.decode(model, await self.transport.send(ApiRequest("GET", path)))

    async def list(
        self,
        model: type[R],
        namespace: str = "",
        labels: Selector | None = None,
        fields: Fields | None = None,
        *,
        allow_stale: bool = False,
    ) -> builtins.list[R]:
        """Read every matching object, page by page. One that does not decode is an error.

        With `allow_stale`, a list of over 100 comes whole from the API server's cache. That can be
        several times faster than etcd, but may lack the latest writes.
        """
        selection = Selection.of(labels, fields)
        objects, _ = await list_all(
            self.transport, model, namespace, selection, allow_stale=allow_stale
        )
        for obj in objects:
            if isinstance(obj, Undecodable):
                raise obj
        return cast("list[R]", objects)

    def watch(
        self,
        model: type[R],
        namespace: str = "",
        labels: Selector | None = None,
        fields: Fields | None = None,
    ) -> AbstractAsyncContextManager[AsyncIterator[Change[R]]]:
        """Stream the matching objects, first all that exist as `ADDED`, and then each change.

            async with client.watch(Pod, "default", "app=web") as changes:
                async for change in changes:
                    print(change.type, change.object.key)

        The block starts once the watch is open. The stream reconnects by itself, and after a gap
        reports the net changes, so a state may be skipped. It raises for a missing permission or
        kind, and for an object that does not decode. Changes queue up until they are read.
        """
        return watching(self, model, namespace, Selection.of(labels, fields))

    async def wait_for(
        self,
        model: type[R],
        name: str,
        namespace: str = "",
        *,
        until: str | Callable[[R], object],
        timeout: float | timedelta | None = None,
    ) -> R:
        """Return an object once it exists and `until` holds, like `kubectl wait`.

        `until` is a function of the object, or the type of a condition, such as `"Ready"`, that
        must be true for the current generation. Raise `NotFound` if the object is deleted
        meanwhile, and `TimeoutError` after `timeout` seconds. A reconciler should not wait: it
        should return, and be called again when the object changes.
        """
        if not isinstance(until, str):
            require_plain_function(until, "an until= function")
        key = self._key(model, name, namespace)
        seconds = None if timeout is None else to_seconds(timeout, "timeout")
        watch = self.watch(model, key.namespace, fields={"metadata.name": name})
        return await wait_until(watch, until, f"{model.resource_type.kind} {key}", seconds)

    async def create(
        self, model: type[R], body: Body, namespace: str = "", *, dry_run: bool = False
    ) -> R:
        """Create an object, in the body's namespace by default, or raise `AlreadyExists`.

        `generateName` is completed here, so that the object can be found if the reply is lost.
        """
        manifest, key = self._manifest(model, body, namespace)
        if not key.name and (prefix := manifest["metadata"].get("generateName")):
            suffix = "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
            key = key._replace(name=prefix[:58] + suffix)
            manifest["metadata"]["name"] = key.name
        path = collection_path(model.resource_type, key.namespace)
        request = ApiRequest("POST", path, body=codec.encode(manifest))
        if dry_run:
            request.params = {"dryRun": "All"}
            request.resource, request.namespace = model.resource_type.plural, key.namespace
            return codec.decode(model, await self.transport.send(request))
        return await self._write(model, model.resource_type, key, request)

    async def replace(self, model: type[R], body: Body, subresource: str | None = None) -> R:
        """Overwrite an object. Missing fields are erased, so never pass a partial model."""
        manifest, key = self._manifest(model, body)
        path = object_path(model.resource_type, key, subresource)
        request = ApiRequest("PUT", path, body=codec.encode(manifest))
        return await self._write(model, model.resource_type, key, request)

    @overload
    async def patch(
        self,
        model: type[R],
        name: str,
        patch: Patch,
        namespace: str = "",
        subresource: Literal["status"] | None = None,
        type: PatchType = "merge",
    ) -> R: ...

    @overload
    async def patch(
        self,
        model: type[Resource],
        name: str,
        patch: Patch,
        namespace: str = "",
        *,
        subresource: Literal["scale"],
        type: PatchType = "merge",
    ) -> Untyped: ...

    async def patch(
        self,
        model: type[Resource],
        name: str,
        patch: Patch,
        namespace: str = "",
        subresource: str | None = None,
        type: PatchType = "merge",
    ) -> Resource:
        """Change part of an object. Patching `scale` returns the `Scale`, not the object.

        A merge patch, the default, replaces lists whole. Custom resources reject `strategic`.
        """
        key = self._key(model, name, namespace)
        path = object_path(model.resource_type, key, subresource)
        request = ApiRequest(
            "PATCH", path, body=codec.encode(patch), content_type=_PATCH_TYPES[type]
        )
        reply = Untyped if subresource == "scale" else model
        return await self._write(reply, model.resource_type, key, request)

    async def apply(
        self,
        model: type[R],
        body: Body,
        namespace: str = "",
        *,
        field_manager: str = "kubeloop",
        force: bool = True,
    ) -> R:
        """Create or update an object by server-side apply, in the body's namespace by default.

        A field that this `field_manager` set before and the body now lacks is removed. A field
        that another manager owns is taken over, or raises `Conflict` if `force` is false.
        """
        manifest, key = self._manifest(model, body, namespace)
        request = ApiRequest(
            "PATCH",
            object_path(model.resource_type, key),
            {"fieldManager": field_manager, "force": str(force).lower()},
            codec.encode(manifest),
            "application/apply-patch+yaml",
        )
        return await self._write(model, model.resource_type, key, request)

    async def delete(
        self,
        model: type[Resource],
        name: str,
        namespace: str = "",
        *,
        uid: str | None = None,
        grace_seconds: int | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] | None = None,
    ) -> None:
        """Ask for an object's deletion, which finalizers and grace periods can delay.

        With `uid`, another object under that name raises `Conflict` instead of being deleted.
        """
        resource, key = model.resource_type, self._key(model, name, namespace)
        options = {
            "preconditions": {"uid": uid} if uid else None,
            "gracePeriodSeconds": grace_seconds,
            "propagationPolicy": propagation,
        }
        request = ApiRequest("DELETE", object_path(resource, key), body=codec.encode(options))
        with self._writing(resource, key, request) as writes:
            reply = await self.transport.send(request)
            if writes:
                writes.deleted(resource, key, codec.decode_deletion(reply), reply, self._access)

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: bytes | Patch | None = None,
        content_type: str = codec.JSON,
    ) -> bytes:
        """Make any other request. The next reconcile does not wait for a write made this way."""
        if not path.startswith("/"):
            raise ValueError(f"the path {path!r} must start with a slash")
        data = body if body is None or isinstance(body, bytes) else codec.encode(body)
        request = ApiRequest(
            method, quote(path, "/:"), params, data, content_type, f"{codec.JSON},*/*"
        )
        return await self.transport.send(request)

    async def logs(
        self,
        name: str,
        namespace: str = "",
        container: str | None = None,
        *,
        follow: bool = False,
        previous: bool = False,
        timestamps: bool = False,
        since_time: datetime | None = None,
        tail_lines: int | None = None,
        limit_bytes: int | None = None,
        since_seconds: int | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Yield a pod's log in chunks, which can end in the middle of a line or a character.

        `since_seconds` is at least 1, and counts back on the node's clock, so it is right even if
        ours differs. The server refuses it together with `since_time`.
        """
        options = {
            "container": container,
            "follow": follow or None,
            "previous": previous or None,
            "timestamps": timestamps or None,
            "sinceTime": since_time and f"{since_time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "sinceSeconds": since_seconds,
            "tailLines": tail_lines,
            "limitBytes": limit_bytes,
        }
        params = {option: str(value) for option, value in options.items() if value is not None}
        path = object_path(_PODS, Key(namespace or self.namespace, name), "log")
        request = ApiRequest("GET", path, params, accept="*/*")
        async with self.transport.stream(request, silence=None if follow else 60) as chunks:
            async for chunk in chunks:
                yield chunk

    async def discover(self, api_version: str, kind: str) -> type[Untyped]:
        """Return a model for any kind, or raise `NotServed`. A kind once found is remembered."""
        if (api_version, kind) not in self._discovered:
            served = await self._served(api_version, kind)
            if served is None:
                raise NotServed(api_version, kind)
            group, _, version = api_version.rpartition("/")
            where = {"plural": served["name"], "namespaced": served["namespaced"]}
            model = types.new_class(kind, (Untyped,), {"group": group, "version": version, **where})
            self._discovered.setdefault((api_version, kind), model)
        return self._discovered[api_version, kind]

    async def serves(self, model: type[Resource]) -> bool:
        """Ask whether the cluster serves a kind now. This needs no permission on the kind."""
        resource = model.resource_type
        return await self._served(resource.api_version, resource.kind) is not None

    @property
    def _access(self) -> Access:
        return self.transport.credentials.access

    async def _served(self, api_version: str, kind: str) -> dict[str, Any] | None:
        try:
            reply = await self.transport.send(ApiRequest("GET", group_path(api_version)))
        except NotFound:
            return None
        entries = from_json(reply).get("resources") or ()
        return next((e for e in entries if e["kind"] == kind and "/" not in e["name"]), None)

    def _key(self, model: type[Resource], name: str, namespace: str) -> Key:
        return Key((namespace or self.namespace) if model.resource_type.namespaced else "", name)

    def _manifest(
        self, model: type[Resource], body: Body, namespace: str = ""
    ) -> tuple[dict[str, Any], Key]:
        manifest = codec.manifest(model.resource_type, body)
        metadata = manifest["metadata"]
        name, namespace = metadata.get("name", ""), namespace or metadata.get("namespace", "")
        return manifest, self._key(model, name, namespace)

    async def _write(
        self, model: type[R], resource: ResourceType, key: Key, request: ApiRequest
    ) -> R:
        request.accept = codec.accept(model, listing=False)
        with self._writing(resource, key, request) as writes:
            reply = await self.transport.send(request)
            obj = codec.decode(model, reply)
            if writes:
                writes.written(resource, key, obj.metadata, reply, self._access)
        return obj

    @contextmanager
    def _writing(
        self, resource: ResourceType, key: Key, request: ApiRequest
    ) -> Iterator[WriteObserver | None]:
        """Yield the running reconcile's observer, and tell it when the write starts or fails."""
        request.resource, request.namespace = resource.plural, key.namespace
        if (scope := current_scope.get()) is None:
            yield None
            return
        scope.writes.begin()
        try:
            yield scope.writes
        except BaseException as error:
            if request.sent:
                scope.writes.failed(resource, key, error, self._access)
            raise
        finally:
            scope.writes.end()
