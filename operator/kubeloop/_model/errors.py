"""kubeloop's errors, and how a reply from the API server maps to one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json

from kubeloop._model.resource import ResourceType


class KubeError(Exception):
    """The base of kubeloop's errors. Its text is one line, fit to show to a person."""


class ConfigError(KubeError):
    """The process cannot start as configured: no usable kubeconfig, say, or a port in use."""


class Unreachable(KubeError):
    """No complete answer came from the API server. A write may still have been applied."""


class NotLeader(KubeError):
    """This process can no longer be sure that it holds the Lease, so it must not write."""


class NotServed(KubeError):
    """The cluster does not know this kind, usually because its CRD is not installed."""

    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(f"the cluster does not serve {kind} in {api_version}: install its CRD")
        self.api_version = api_version
        self.kind = kind

    @classmethod
    def of(cls, resource: ResourceType) -> "NotServed":
        """Return the error for a declared kind."""
        return cls(resource.api_version, resource.kind)


class StatusCause(NamedTuple):
    """One reason why a request was rejected, with the path of the invalid field if any."""

    reason: str
    message: str
    field: str


class ApiError(KubeError):
    """An error from the API server, with its `Status`: `code`, `reason`, `message`, `causes`."""

    code = 0
    reason = ""
    advice = ""

    def __init__(
        self, message: str, *, code: int = 0, reason: str = "", causes: Sequence[StatusCause] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.reason = reason or self.reason
        self.causes = tuple(causes)

    def __str__(self) -> str:
        return " ".join(self.message.split()) + (f"; {self.advice}" if self.advice else "")


class Unauthorized(ApiError):
    """401: the credentials were rejected, even after a reload."""

    advice = "the API server rejected the credentials, so log in again or renew them"


class Forbidden(ApiError):
    """403: a missing RBAC permission, an exceeded quota, or a rejection by admission control."""


class NotFound(ApiError):
    """404: no such object, namespace or kind."""


class AlreadyExists(ApiError):
    """409 on a create. The object may come from an earlier create whose reply was lost."""

    code, reason = 409, "AlreadyExists"


class Conflict(ApiError):
    """409: the object changed or was replaced. A controller retries without logging an error."""

    code, reason = 409, "Conflict"


class Expired(ApiError):
    """410: a resource version or continue token is too old."""


class Invalid(ApiError):
    """422: the object breaks its schema or a validation rule. `causes` names the fields."""


class TooManyRequests(ApiError):
    """429: the server is still throttling, after any retries that `Retry-After` asked for."""


_BY_CODE: dict[int, type[ApiError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
    429: TooManyRequests,
}


def from_status(status: Mapping[str, Any]) -> ApiError:
    """Return the error for a `Status`, whether it came as a reply or inside a watch."""
    code, reason = int(status.get("code") or 0), str(status.get("reason") or "")
    causes = [
        StatusCause(cause.get("reason", ""), cause.get("message", ""), cause.get("field", ""))
        for cause in (status.get("details") or {}).get("causes") or ()
    ]
    error = AlreadyExists if reason == "AlreadyExists" else _BY_CODE.get(code, ApiError)
    message = str(status.get("message") or f"the API server answered {code} {reason}")
    return error(message, code=code, reason=reason, causes=causes)


def from_reply(code: int, body: bytes) -> ApiError:
    """Return the error for an HTTP reply. A proxy or load balancer may send any body at all."""
    try:
        status = from_json(body)
        if status["kind"] == "Status":
            return from_status({**status, "code": code})
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    text = body[:200].decode(errors="replace").strip()
    return from_status({"code": code, "message": f"HTTP {code} {text}".strip()})


def is_outage(error: BaseException | None) -> bool:
    """Tell whether the server is down or overloaded, as opposed to rejecting this request."""
    if isinstance(error, ApiError):
        return error.code == 429 or error.code >= 500
    return isinstance(error, Unreachable)
