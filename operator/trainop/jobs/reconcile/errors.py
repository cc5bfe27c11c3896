"""Shows on a job that its reconciles keep failing, since its owner cannot read our log."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from kubeloop import ApiError, Conflict, Event, KubeError, NotLeader
from trainop.jobs.reconcile.adoption import LabelsRemoved
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.status_writer import save_waiting
from trainop_api import Job, Waiting, WaitingReason

SHOWN_AFTER = timedelta(seconds=10)
"""An error is only logged until it has lasted this long, since it may be a short outage."""

_MESSAGE_LENGTH = 512
# etcd and its gRPC client each have a limit. The API server passes their words on with a 500.
_TOO_LARGE = ("request is too large", "larger than max")


@asynccontextmanager
async def reporting_errors(context: ReconcileContext, stored: Job) -> AsyncIterator[None]:
    """Report an error of the block on the job if it lasts, and raise it again for a retry."""
    runtime = context.runtime
    try:
        yield
    except (Conflict, NotLeader):
        raise
    except Exception as error:
        await _report(context, stored, error)
        raise
    if runtime.error:
        context.run_again_in(0)  # to take the error out of the status
    runtime.failing_since = runtime.error = None


async def _report(context: ReconcileContext, stored: Job, error: Exception) -> None:
    runtime, now = context.runtime, context.now()
    runtime.failing_since = runtime.failing_since or now
    if (event := error_event(error, now - runtime.failing_since)) is None:
        return
    if runtime.error is None:
        context.emit(event)
    runtime.error = event.message
    # The next plan would put this in the status, but planning may be what fails. So write it now,
    # unless the status already has a more specific explanation of an API error.
    shown, reason = stored.status.waiting, WaitingReason.RECONCILE_FAILING.value
    explained = shown and (shown.reason == reason or isinstance(error, KubeError))
    if not (explained or stored.status.ending):
        await save_waiting(
            context, stored, Waiting(reason=reason, message=event.message, since=now)
        )


def error_event(error: Exception, failing_for: timedelta) -> Event | None:
    """Return the Warning for a reconcile that keeps failing, or `None` if it is too early."""
    if isinstance(error, ApiError) and _is_too_large(error):
        message = (
            "The job is too large for etcd to store its status, so it cannot be restarted or "
            "finished. Move large values from its templates and annotations to a ConfigMap"
        )
        return Event("StatusTooLarge", message, warning=True)
    if failing_for < SHOWN_AFTER and not isinstance(error, LabelsRemoved):
        return None
    if isinstance(error, KubeError):
        cause = str(error)[:_MESSAGE_LENGTH]
    else:  # Its text could quote anything, such as a container's log.
        cause = f"{type(error).__name__}, whose traceback is in the operator's log"
    return Event("ReconcileFailing", f"The operator keeps failing on this job: {cause}", True)


def _is_too_large(error: ApiError) -> bool:
    return error.code == 413 or any(words in error.message for words in _TOO_LARGE)
