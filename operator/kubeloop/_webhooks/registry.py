"""Registers admission and conversion webhooks, serves them, and generates their configurations."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from pydantic_core import from_json

from kubeloop._cache.shared import CacheGroup
from kubeloop._client import codec
from kubeloop._controller.metrics import Metrics
from kubeloop._crds.definition import crd
from kubeloop._model.resource import Key, Resource
from kubeloop._util.callbacks import is_interruption, require_plain_function
from kubeloop._util.tasks import TaskSet
from kubeloop._util.timers import DEFAULT_TIMERS, Timers
from kubeloop._webhooks import conversion, servers
from kubeloop._webhooks.admission import Hook, Mutator, Operation, Validator
from kubeloop._webhooks.certificate import ServingCertificate
from kubeloop._webhooks.configurations import admission_configurations, conversion_settings
from kubeloop._webhooks.conversion import Conversions, Converter

log = logging.getLogger("kubeloop.webhooks")

R = TypeVar("R", bound=Resource)
T = TypeVar("T", bound=Resource)


class Webhooks:
    """A manager's webhooks, as `manager.webhooks`. Standbys serve them too.

    They can be declared at any time, also in `when_served`. While no replica answers, the writes
    that they cover are rejected, so prefer a `Rule` in the CRD for whatever CEL can check.
    """

    address = ":9443"
    """Where to listen, if any webhook is declared."""

    certificates = Path("/tmp/k8s-webhook-server/serving-certs")
    """The folder with `tls.crt` and `tls.key`. New files are in use within 10 s."""

    def __init__(
        self,
        metrics: Metrics,
        namespaces: Sequence[str],
        ready: asyncio.Event,
        current_group: Callable[[], CacheGroup] = CacheGroup,
        declare_pending: Callable[[], None] = lambda: None,
        timers: Timers = DEFAULT_TIMERS,
    ) -> None:
        self.hooks: dict[str, Hook[Any]] = {}
        """Internal. The declared webhooks, by name."""
        self.conversions = Conversions()
        """Internal. The functions of `convert`."""
        self._metrics, self._namespaces, self._ready = metrics, namespaces, ready
        self._current_group, self._declare_pending = current_group, declare_pending
        self._timers = timers
        self._groups: dict[str, CacheGroup] = {}
        self._any_declared = asyncio.Event()

    def validate(
        self,
        model: type[R],
        *,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        fail_open: bool = False,
    ) -> Callable[[Validator[R]], Validator[R]]:
        """Decorate a function that takes a `Review` and raises `Denied` to reject the write.

        Any other exception rejects it too, unless `fail_open`. Adding or removing a finalizer is
        an update, so do not reject an update for a field that it does not change.
        """

        def register(function: Validator[R]) -> Validator[R]:
            self._add(
                Hook(_webhook_name(function, model), model, function, False, operations, fail_open)
            )
            return function

        return register

    def mutate(
        self,
        model: type[R],
        *,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        fail_open: bool = False,
    ) -> Callable[[Mutator[R]], Mutator[R]]:
        """Like `validate`, for a function that returns a merge patch for the object, or `None`.

        A merge patch replaces lists whole, so a list rebuilt from a partial model loses fields.
        """
        if "DELETE" in operations:
            raise ValueError("a deletion has no object to mutate")

        def register(function: Mutator[R]) -> Mutator[R]:
            self._add(
                Hook(_webhook_name(function, model), model, function, True, operations, fail_open)
            )
            return function

        return register

    def convert(
        self, source: type[R], target: type[T]
    ) -> Callable[[Callable[[R], T]], Callable[[R], T]]:
        """Decorate a pure function that turns one version of a kind into another.

        Write one for each direction. Versions with none between them are converted through
        others, so each needs only a pair to and from one main version. The metadata is kept. If
        the result has `metadata`, its labels and annotations replace the old ones, which is a way
        to keep what the other version has no field for. A failure makes the object unreadable in
        that version, and with it every list; the text of a `Denied` is shown to the user.
        """

        def register(function: Callable[[R], T]) -> Callable[[R], T]:
            require_plain_function(function, "a conversion")
            self.conversions.add(Converter(source, target, function))
            self._any_declared.set()
            return function

        return register

    def configurations(self, name: str, at: Key | str, ca_bundle: bytes = b"") -> list[Any]:
        """Return the webhook configurations to install, for the manager's namespaces.

        `at` is the Service whose port 443 reaches this server, or a base URL. `ca_bundle` is PEM;
        without it, something such as cert-manager must inject one. A manager built on
        `Client.offline()` calls its pending `when_served` setups first, so their
        webhooks are included.
        """
        self._declare_pending()
        return admission_configurations(self.hooks.values(), self._namespaces, name, at, ca_bundle)

    def crd(
        self,
        model: type[Resource],
        *other_versions: type[Resource],
        at: Key | str,
        ca_bundle: bytes = b"",
    ) -> dict[str, Any]:
        """Like `kubeloop.crd`, for a CRD whose versions are converted by the `convert` functions.

        `at` and `ca_bundle` are as for `configurations`. Raise `ValueError` if a function is
        missing. Give the Service `publishNotReadyAddresses: true`: the manager is ready only once
        it has listed the objects, and that list may need a conversion.
        """
        self._declare_pending()
        definition = crd(model, *other_versions)
        self.conversions.require_all_between([m.resource_type for m in (model, *other_versions)])
        definition["spec"]["conversion"] = conversion_settings(at, ca_bundle)
        return definition

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Internal. Serve the webhooks during an `async with` block, and yield the port."""
        certificate = await asyncio.to_thread(
            ServingCertificate, Path(self.certificates), self._timers.certificate_reload
        )
        routes = [web.post("/{name}", self._handle)]
        async with (
            servers.serve(self.address, routes, certificate.listening_context()) as port,
            TaskSet(certificate.keep_reloading).running(),
        ):
            yield port

    def _add(self, hook: Hook[Any]) -> None:
        if hook.name in self.hooks:
            raise ValueError(f"there is a webhook named {hook.name} already: rename the function")
        self.hooks[hook.name] = hook
        self._groups[hook.name] = self._current_group()
        self._any_declared.set()

    async def _handle(self, request: web.Request) -> web.Response:
        hook = self.hooks.get(request.match_info["name"])
        if hook is None and request.path != conversion.PATH:
            raise web.HTTPNotFound
        path = hook.path if hook else conversion.PATH
        with (
            self._metrics.webhook_in_flight.labels(path).track_inprogress(),
            self._metrics.webhook_latency.labels(path).time(),
        ):
            body = await request.read()
            response = await (self._respond(hook, body) if hook else self._convert(body))
        self._metrics.webhook_requests.labels(path, response.status).inc()
        return response

    async def _convert(self, body: bytes) -> web.Response:
        """Answer at once: the caches may need this conversion before they can sync."""
        try:
            response = await self.conversions.answer(from_json(body)["request"])
        except (ValueError, TypeError, KeyError):
            return web.Response(status=400, text="the body is not a ConversionReview")
        review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}
        return web.Response(
            body=codec.encode(review | {"response": response}), content_type=codec.JSON
        )

    async def _respond(self, hook: Hook[Any], body: bytes) -> web.Response:
        try:
            request = dict(from_json(body)["request"])
        except (ValueError, TypeError, KeyError):
            return web.Response(status=400, text="the body is not an AdmissionReview")
        await self._ready.wait()  # The function may read caches.
        if not await self._groups[hook.name].wait_until_usable():
            return web.Response(status=500, text="the webhook's setup failed: see the log")
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        try:
            body = codec.encode(review | {"response": await hook.answer(request)})
        except BaseException as error:
            if is_interruption(error):
                raise
            log.exception("The webhook %s failed", hook.name)
            return web.Response(status=500, text="the webhook failed: see the controller's log")
        return web.Response(body=body, content_type=codec.JSON)


def _webhook_name(function: Callable[..., object], model: type[Resource]) -> str:
    resource = model.resource_type
    own = re.sub("[^a-z0-9]+", "-", function.__name__.lower()).strip("-") or "hook"
    return f"{own}.{resource.version}.{resource.plural}.{resource.group or 'core'}"
