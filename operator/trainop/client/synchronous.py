"""`JobClient`: `AsyncJobClient` for code that does not await, even if a loop is running."""

import asyncio
import builtins
import contextlib
import threading
import weakref
from collections.abc import Awaitable, Collection, Generator
from concurrent.futures import Future
from os import PathLike
from typing import Self, TypeVar

from trainop.client.asynchronous import AsyncJobClient, Submission
from trainop.client.finding import JobReference
from trainop.client.listing import JobSummary
from trainop.client.logs import LogLine
from trainop_api import Job

T = TypeVar("T")


class _Connection:
    """A thread with a loop of its own, since a notebook's thread already runs one."""

    def __init__(self, connect: contextlib.AbstractAsyncContextManager[AsyncJobClient]) -> None:
        ready: Future[AsyncJobClient] = Future()
        self._closing = asyncio.Event()
        self._is_open = True
        serve = self._serve(connect, ready)
        self._thread = threading.Thread(target=asyncio.run, args=(serve,), daemon=True)
        self._thread.start()
        self.jobs = ready.result()

    async def _serve(
        self,
        connect: contextlib.AbstractAsyncContextManager[AsyncJobClient],
        ready: Future[AsyncJobClient],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        async with contextlib.AsyncExitStack() as stack:
            try:
                ready.set_result(await stack.enter_async_context(connect))
            except Exception as error:
                ready.set_exception(error)
            else:
                await self._closing.wait()

    def call(self, work: Awaitable[T]) -> T:
        """Wait for a result. Ctrl-C cancels the work, and leaves the connection usable."""

        async def run() -> T:
            return await work

        if not self._is_open:
            getattr(work, "close", lambda: None)()
            raise RuntimeError("this JobClient is closed")
        result = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return result.result()
        finally:
            result.cancel()

    def close(self) -> None:
        self._is_open = False
        self._loop.call_soon_threadsafe(self._closing.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()


class JobClient:
    """Works on the jobs of every kind in one namespace. It finds the cluster as kubectl does.

    Use it in a `with` block or call `close`, or leave that to the garbage collector. What the user
    must fix raises `UserError`, and a failed request one of kubeloop's errors.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        kubeconfig: str | PathLike[str] | None = None,
        context: str | None = None,
    ) -> None:
        connect = AsyncJobClient.connect(namespace, kubeconfig=kubeconfig, context=context)
        connection = _Connection(connect)
        self._call, self._jobs = connection.call, connection.jobs
        self._close = weakref.finalize(self, connection.close)
        self.namespace = self._jobs.namespace

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, job: Submission) -> Job:
        """Check and create a model, a `Script`, a manifest or a file, and return the stored job."""
        return self._call(self._jobs.submit(job))

    def get(self, job: JobReference) -> Job:
        """Return a job as it is now, or raise `JobNotFound`."""
        return self._call(self._jobs.get(job))

    def wait(self, job: JobReference, timeout: float | None = None) -> Job:
        """Return the job once it has ended, or raise `TimeoutError` or `JobNotFound`."""
        return self._call(self._jobs.wait(job, timeout))

    def logs(
        self,
        job: JobReference,
        *,
        follow: bool = False,
        ranks: Collection[int] = (),
        container: str | None = None,
        tail: int | None = None,
        since_seconds: int | None = None,
    ) -> Generator[LogLine, None, None]:
        """Yield the ranks' lines in order of time, with `follow` until the job has ended."""
        lines = self._jobs.logs(
            job,
            follow=follow,
            ranks=ranks,
            container=container,
            tail=tail,
            since_seconds=since_seconds,
        )
        # If the caller stops early, asyncio closes `lines` on its own loop.
        while line := self._call(anext(lines, None)):
            yield line

    def suspend(self, job: JobReference) -> Job:
        """Have the job's pods deleted until it is resumed."""
        return self._call(self._jobs.suspend(job))

    def resume(self, job: JobReference) -> Job:
        """Let a suspended job run again."""
        return self._call(self._jobs.resume(job))

    def cancel(self, job: JobReference) -> Job:
        """Ask the operator to fail the job and stop its pods, whose logs are kept."""
        return self._call(self._jobs.cancel(job))

    def rerun(self, job: JobReference, name: str | None = None) -> Job:
        """Submit a copy of a job and its code, by default under its name with a new suffix."""
        return self._call(self._jobs.rerun(job, name))

    def delete(self, job: JobReference) -> Job:
        """Delete a job with its pods, their logs and its code. Return it as it last was."""
        return self._call(self._jobs.delete(job))

    def list(
        self, selector: str = "", *, states: Collection[str] = (), all_namespaces: bool = False
    ) -> builtins.list[JobSummary]:
        """Return the jobs that match a label selector and are in any of `states`."""
        return self._call(self._jobs.list(selector, states=states, all_namespaces=all_namespaces))
