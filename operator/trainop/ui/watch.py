"""One watch that the page can do without: its kind may be missing, or forbidden to the user."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from kubeloop import (
    Cache,
    Client,
    Fields,
    Forbidden,
    Index,
    KubeError,
    Manager,
    NotFound,
    NotServed,
    Resource,
    Selector,
)

R = TypeVar("R", bound=Resource)

RETRY_SECONDS = 10
_CHECK_SECONDS = 1


@dataclass(eq=False)
class Watch(Generic[R]):
    """Keeps a cache while it can. Through an outage, the cache stays as it last was."""

    client: Client
    model: type[R]
    namespace: str
    needs: Sequence[type[Resource]] = ()
    """It is wanted only while the cluster serves one of these kinds, if any are given."""
    labels: Selector | None = None
    fields: Fields | None = None
    job_uid: Callable[[R], Hashable] | None = None
    """Returns the UID of the job that an object belongs to, for `of_job`."""
    on_change: Callable[[], None] = lambda: None

    cache: Cache[R] | None = field(default=None, init=False)
    is_forbidden: bool = field(default=False, init=False)
    error: KubeError | None = field(default=None, init=False)
    """Why else it cannot be started."""
    tried: asyncio.Event = field(default_factory=asyncio.Event, init=False)
    """Set when the cache is synced, or it is known why not."""
    _by_job: Index[R] | None = field(default=None, init=False)

    def of_job(self, uid: str) -> Sequence[R] | None:
        """Return a job's objects, or `None` if there is no cache."""
        return self._by_job.get(uid) if self.cache and self._by_job else None

    async def run(self) -> None:
        """Watch until cancelled, and try again for a permission or a CRD that is missing."""
        while True:
            try:
                served = [await self.client.serves(each) for each in self.needs]
                if any(served or [True]):
                    await self._watch()
                self.cache, self.is_forbidden, self.error = None, False, None
            except Forbidden:
                self.cache, self.is_forbidden, self.error = None, True, None
            except KubeError as error:
                self.error = error
            self.tried.set()
            await asyncio.sleep(RETRY_SECONDS)

    async def _watch(self) -> None:
        """Keep the cache until its kind is gone, or raise `Forbidden`."""
        manager = Manager(self.client, namespaces=[self.namespace])
        cache = manager.cache(self.model, labels=self.labels, fields=self.fields)
        job_uid = self.job_uid
        by_job = cache.index(lambda each: [job_uid(each)]) if job_uid else None
        cache.on_change(lambda *_: self.on_change())
        with contextlib.suppress(NotServed, NotFound):
            async with manager.running():
                self.cache, self._by_job = cache, by_job
                self.is_forbidden, self.error = False, None
                self.tried.set()
                self.on_change()
                while not isinstance(refusal := cache.error, Forbidden | NotFound):  # noqa: ASYNC110
                    await asyncio.sleep(_CHECK_SECONDS)
                raise refusal
