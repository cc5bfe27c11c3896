"""Decides when and how an error of the reconcile itself is shown on the job."""

from datetime import timedelta

from kubeloop import ApiError, Event, KubeError

SHOWN_AFTER = timedelta(seconds=10)
"""Errors that last less long than this, such as a short outage, are only logged."""

_MESSAGE_LENGTH = 512
# etcd and its gRPC client each have a limit. The API server passes their words on with a 500.
_TOO_LARGE = ("request is too large", "larger than max")


class LabelsRemoved(ApiError):
    """A webhook removes what marks a pod or service as the job's, so no watch shows it."""

    code, reason = 403, "LabelsRemoved"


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
