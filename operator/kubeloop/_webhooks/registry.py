"""Admission webhooks: their registry, their HTTPS server and their configurations."""

import asyncio
import base64
import logging
import re
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from pydantic_core import from_json

from kubeloop._client import codec
from kubeloop._controller.metrics import Metrics
from kubeloop._controller.setups import Declarations
from kubeloop._model.errors import ConfigError
from kubeloop._model.resource import Key, Resource
from kubeloop._util.callbacks import is_interruption
from kubeloop._util.tasks import TaskSet
from kubeloop._webhooks import servers
from kubeloop._webhooks.admission import Hook, Mutator, Operation, Validator

log = logging.getLogger("kubeloop.webhooks")

R = TypeVar("R", bound=Resource)

RELOAD_SECONDS = 10.0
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
        on_declared: Callable[[], Declarations] = Declarations,
        declare_pending: Callable[[], None] = lambda: None,
    ) -> None:
        self.hooks: dict[str, Hook[Any]] = {}
        self._metrics, self._namespaces, self._ready = metrics, namespaces, ready
        self._on_declared, self._declare_pending = on_declared, declare_pending
        self._declared_in: dict[str, Declarations] = {}

    def validate(
        self,
        model: type[R],
        *,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        fail_open: bool = False,
    ) -> Callable[[Validator[R]], Validator[R]]:
        """Decorate a function that takes a `Review` and raises `Denied` to refuse the write.

        Any other exception refuses it too, unless `fail_open`. Adding or removing a finalizer is
        an update, so do not refuse one for something that it leaves unchanged.
        """

        def register(function: Validator[R]) -> Validator[R]:
            self._add(Hook(_name(function, model), model, function, False, operations, fail_open))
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

        A merge patch replaces lists whole, so one rebuilt from a slim model loses fields.
        """
        if "DELETE" in operations:
            raise ValueError("a deletion has no object to mutate")

        def register(function: Mutator[R]) -> Mutator[R]:
            self._add(Hook(_name(function, model), model, function, True, operations, fail_open))
            return function

        return register

    def configurations(self, name: str, at: Key | str, ca_bundle: bytes = b"") -> list[Any]:
        """Return the webhook configurations to install, for the manager's namespaces.

        `at` is a Service whose port 443 leads here, or a base URL. Without `ca_bundle`, in PEM,
        something such as cert-manager must inject it. A manager built on `Client.offline()` calls
        its pending `when_served` set-ups first, so their webhooks are included.
        """
        self._declare_pending()
        entries: dict[str, list[Any]] = {}
        for hook in self.hooks.values():
            kind = "Mutating" if hook.mutating else "Validating"
            entries.setdefault(kind, []).append(self._entry(hook, at, ca_bundle))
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
        """Listen for the length of a block, and yield the port. The manager calls this."""
        certificate = await asyncio.to_thread(_Certificate, Path(self.certificates))
        routes = [web.post("/{name}", self._handle)]
        async with (
            servers.serve(self.address, routes, certificate.listening_context()) as port,
            TaskSet(certificate.keep_fresh).running(),
        ):
            yield port

    def _add(self, hook: Hook[Any]) -> None:
        if hook.name in self.hooks:
            raise ValueError(f"there is a webhook named {hook.name} already: rename the function")
        self.hooks[hook.name] = hook
        self._declared_in[hook.name] = self._on_declared()

    def _entry(self, hook: Hook[Any], at: Key | str, ca_bundle: bytes) -> dict[str, Any]:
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
            self._metrics.reviewing.labels(hook.path).track_inprogress(),
            self._metrics.review_seconds.labels(hook.path).time(),
        ):
            response = await self._respond(hook, await request.read())
        self._metrics.reviews.labels(hook.path, response.status).inc()
        return response

    async def _respond(self, hook: Hook[Any], body: bytes) -> web.Response:
        try:
            request = dict(from_json(body)["request"])
        except (ValueError, TypeError, KeyError):
            return web.Response(status=400, text="the body is not an AdmissionReview")
        await self._ready.wait()  # The function may read caches.
        if not await self._declared_in[hook.name].usable():
            return web.Response(status=500, text="the webhook's set-up failed: see the log")
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        try:
            body = codec.encode(review | {"response": await hook.answer(request)})
        except BaseException as error:
            if is_interruption(error):
                raise
            log.exception("The webhook %s failed", hook.name)
            return web.Response(status=500, text="the webhook failed: see the controller's log")
        return web.Response(body=body, content_type=codec.JSON)


def _name(function: Callable[..., object], model: type[Resource]) -> str:
    resource = model.resource_type
    own = re.sub("[^a-z0-9]+", "-", function.__name__.lower()).strip("-") or "hook"
    return f"{own}.{resource.version}.{resource.plural}.{resource.group or 'core'}"


class _Certificate:
    """The newest pair of files that loads. A rotation caught halfway keeps the old pair."""

    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        self._current = self._load()

    def listening_context(self) -> ssl.SSLContext:
        def choose(connection: Any, *_: object) -> None:
            connection.context = self._current

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                self._current = await asyncio.to_thread(self._load)
            except ConfigError as error:
                log.warning("Keeping the old certificate: %s", error)

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._files)
        except OSError as error:
            where = self._files[0].parent
            raise ConfigError(
                f"the webhooks need a matching tls.crt and tls.key in {where}: {error.strerror}"
            ) from None
        return context
