"""Registers admission webhooks, serves them, and generates their configurations."""

import asyncio
import base64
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
from kubeloop._model.resource import Key, Resource
from kubeloop._util.callbacks import is_interruption
from kubeloop._util.tasks import TaskSet
from kubeloop._util.timers import DEFAULT_TIMERS, Timers
from kubeloop._webhooks import servers
from kubeloop._webhooks.admission import Hook, Mutator, Operation, Validator
from kubeloop._webhooks.certificate import ServingCertificate

log = logging.getLogger("kubeloop.webhooks")

R = TypeVar("R", bound=Resource)

_API_VERSION = "admissionregistration.k8s.io/v1"


class Webhooks:
    """A manager's admission webhooks, as `manager.webhooks`. Standbys serve them too.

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

    def configurations(self, name: str, at: Key | str, ca_bundle: bytes = b"") -> list[Any]:
        """Return the webhook configurations to install, for the manager's namespaces.

        `at` is the Service whose port 443 reaches this server, or a base URL. `ca_bundle` is PEM;
        without it, something such as cert-manager must inject one. A manager built on
        `Client.offline()` calls its pending `when_served` setups first, so their
        webhooks are included.
        """
        self._declare_pending()
        entries: dict[str, list[Any]] = {}
        for hook in self.hooks.values():
            kind = "Mutating" if hook.mutating else "Validating"
            entries.setdefault(kind, []).append(self._configuration_entry(hook, at, ca_bundle))
        return [
            {
                "apiVersion": _API_VERSION,
                "kind": f"{kind}WebhookConfiguration",
                "metadata": {"name": name},
                "webhooks": webhooks,
            }
            for kind, webhooks in sorted(entries.items())
        ]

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

    def _configuration_entry(
        self, hook: Hook[Any], at: Key | str, ca_bundle: bytes
    ) -> dict[str, Any]:
        resource = hook.model.resource_type
        target: dict[str, Any] = (
            {"url": at.rstrip("/") + hook.path}
            if isinstance(at, str)
            else {"service": {"namespace": at.namespace, "name": at.name, "path": hook.path}}
        )
        if ca_bundle:
            target["caBundle"] = base64.b64encode(ca_bundle).decode()
        rule = {
            "apiGroups": [resource.group],
            "apiVersions": [resource.version],
            "resources": [resource.plural],
            "operations": list(hook.operations),
        }
        entry = {
            "name": hook.name,
            "clientConfig": target,
            "rules": [rule],
            "failurePolicy": "Ignore" if hook.fail_open else "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        if self._namespaces:
            label, names = "kubernetes.io/metadata.name", list(self._namespaces)
            only = {"key": label, "operator": "In", "values": names}
            entry["namespaceSelector"] = {"matchExpressions": [only]}
        return entry

    async def _handle(self, request: web.Request) -> web.Response:
        if (hook := self.hooks.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        with (
            self._metrics.webhook_in_flight.labels(hook.path).track_inprogress(),
            self._metrics.webhook_latency.labels(hook.path).time(),
        ):
            response = await self._respond(hook, await request.read())
        self._metrics.webhook_requests.labels(hook.path, response.status).inc()
        return response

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
