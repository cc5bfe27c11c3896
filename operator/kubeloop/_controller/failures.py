"""What is said about a reconcile that failed, on its object and to a test that waits for it."""

import traceback
import weakref
from typing import ClassVar

from kubeloop._controller.events import Event
from kubeloop._model.errors import KubeError
from kubeloop._model.resource import Key

REPEAT_SECONDS = 60.0
"""The same failure of an object is reported at most this often."""


class Terminal(Exception):
    """Raise this from a reconciler when retrying cannot help. A later change still runs it.

    Its text goes into a Warning on the object, so write it for the object's owner.
    """


def failure_warning(error: BaseException, timeout: float | None) -> Event:
    """Return the Warning for an error. `timeout` is given if that is what ended the reconcile."""
    if timeout is not None:
        message = f"The reconcile was cancelled after {timeout:g} s"
    elif isinstance(error, Terminal | KubeError):
        message = str(error)
    else:  # Its text could quote anything, and more people may read events than the log.
        message = f"{type(error).__name__}, whose traceback is in the controller's log"
    return Event("ReconcileFailed", message, warning=True)


class LastFailure:
    """The latest exception of one controller, kept until that object is reconciled without one."""

    running: ClassVar[weakref.WeakSet["LastFailure"]] = weakref.WeakSet()
    """Those of the controllers that run in this process. Only `envtest.eventually` reads it."""

    def __init__(self, controller: str) -> None:
        self._controller = controller
        self._latest: tuple[Key, traceback.TracebackException] | None = None

    def set(self, key: Key, error: BaseException) -> None:
        """Remember an error, without the frames that would keep its variables alive."""
        self._latest = key, traceback.TracebackException.from_exception(error, lookup_lines=False)

    def clear(self, key: Key) -> None:
        """Forget the error if it is of this object."""
        if self._latest and self._latest[0] == key:
            self._latest = None

    def describe(self) -> str | None:
        """Return the error with its traceback, if there is one."""
        if self._latest is None:
            return None
        key, error = self._latest
        return f"{self._controller} last failed on {key}:\n{''.join(error.format())}"
