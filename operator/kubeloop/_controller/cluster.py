"""The part of a manager that controllers use."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from kubeloop._cache.cache import Cache
from kubeloop._cache.shared import SharedCaches
from kubeloop._client.client import Client
from kubeloop._controller.metrics import Metrics
from kubeloop._controller.recorder import Recorder
from kubeloop._model.rbac import PolicyRules
from kubeloop._model.resource import Resource, ResourceType
from kubeloop._model.selectors import Fields, Selection, Selector
from kubeloop._util.clock import Clock
from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.tasks import TaskSet

R = TypeVar("R", bound=Resource)


class Cluster:
    """What the controllers of one cluster share: the client, caches, event recorder and metrics.

    `Manager` extends it, as controller-runtime's manager embeds its `Cluster`. Controllers know
    only this part, so they do not depend on how they are started.
    """

    def __init__(
        self,
        client: Client,
        caches: SharedCaches,
        namespaces: Iterable[str],
        clock: Clock | None = None,
    ) -> None:
        if isinstance(namespaces, str):
            raise TypeError(f"namespaces must be a list of names, such as [{namespaces!r}]")
        self.client = client
        """Makes requests. Nothing that it returns comes from a cache."""
        self.namespaces = () if "" in (names := sorted(set(namespaces))) else tuple(names)
        """The namespaces that the caches cover. Empty means all."""
        self.clock = clock
        """Internal. Use `Manager.now`."""
        self.metrics = Metrics(client)
        """Internal. Use `Manager.registry`."""
        self.recorder = Recorder(client)
        """Internal. Use `Controller.record`."""
        self._caches = caches
        self._permissions = PolicyRules()

    def cache(
        self,
        model: type[R],
        *,
        labels: Selector | None = None,
        fields: Fields | None = None,
        all_namespaces: bool = False,
    ) -> Cache[R]:
        """Return the cache for a model and selectors. Equal requests share one cache and watch.

        It covers the manager's namespaces, unless `all_namespaces`. For a model that declares no
        fields, only metadata is fetched. A cache created after startup is empty until `synced`.
        """
        resource, selection = resource_type_of(model), Selection.of(labels, fields)
        namespaces = self.namespaces if resource.namespaced and not all_namespaces else ()
        self._permissions.add(resource, "get", "list", "watch", all_namespaces=all_namespaces)
        return self._caches.get(model, selection, namespaces)

    @asynccontextmanager
    async def private_cache(self, model: type[R]) -> AsyncIterator[Cache[R]]:
        """Keep a synced cache during an `async with` block, apart from the shared ones.

        Use it for a kind that the program can do without. Neither startup nor the probes depend on
        it, and a missing permission raises `Forbidden` here. Declare that permission with `needs`.
        """
        namespaces = self.namespaces if resource_type_of(model).namespaced else ()
        cache = Cache(self.client, model, Selection.of(None, None), namespaces)
        try:
            async with TaskSet(cache.run).running():
                await cache.sync(patient=False)
                yield cache
        except BaseExceptionGroup as group:
            error = sole_cause(group)
            raise error from error.__cause__

    def needs(self, model: type[Resource], *verbs: str, subresource: str | None = None) -> None:
        """Declare permissions that your code uses through `client`, so that `rules` has them."""
        self._permissions.add(model.resource_type, *verbs, subresource=subresource)

    def caches_of(self, resource: ResourceType) -> Sequence[Cache[Any]]:
        """Internal. Return every cache of a kind, in any API version."""
        return self._caches.of_kind(resource)

    async def synced(self) -> None:
        """Wait until every cache declared so far is synced.

        This does not return while the permission to list one of them is missing.
        """
        for cache in self._caches:
            await cache.sync()


def resource_type_of(model: type[Resource]) -> ResourceType:
    """Return a model's resource type, or raise a `TypeError` that shows how to declare one."""
    if not hasattr(model, "resource_type"):
        example = f'class {model.__name__}(Resource, group="apps", plural="deployments")'
        raise TypeError(f"{model.__name__} names no plural: declare it like {example}")
    return model.resource_type
