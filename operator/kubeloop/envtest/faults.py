"""The requests that a `FaultProxy` records, and the faults that it can inject."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from http import HTTPStatus


@dataclasses.dataclass(slots=True)
class Request:
    """One request that reached the proxy."""

    method: str
    path: str
    query: Mapping[str, str]
    user_agent: str
    body: bytes = dataclasses.field(repr=False)
    status: int | None = None
    """The HTTP status of the reply, even if the reply was then lost. `None` until there is one."""
    fault: "Fault | None" = None

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("true", "1")

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def resource(self) -> str:
        """The resource as RBAC names it, such as `pods/status`. Empty if the path has none."""
        parts = self.path.strip("/").split("/")
        parts = parts[2:] if parts[0] == "api" else parts[3:]
        if len(parts) > 2 and parts[0] == "namespaces":
            parts = parts[2:]
        return "/".join(parts[0:3:2])


Match = Callable[[Request], bool]


@dataclasses.dataclass(frozen=True)
class Answer:
    """Reject the request with this HTTP status. The API server never sees it."""

    code: int
    retry_after: int | None = None

    def status(self) -> bytes:
        """Return the `Status` object that the API server would send."""
        special = {410: "Expired", 500: "InternalError", 504: "Timeout"}
        reason = special.get(self.code) or HTTPStatus(self.code).phrase.replace(" ", "")
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.code}
        return json.dumps(status | {"reason": reason, "message": "injected fault"}).encode()


@dataclasses.dataclass(frozen=True)
class Expire:
    """Reply that the resource version or continue token is too old, as the API server does.

    A watch gets an ERROR event inside a 200, and any other request a 410.
    """


@dataclasses.dataclass(frozen=True)
class Drop:
    """Cut the connection. The API server never sees a request that is dropped."""


@dataclasses.dataclass(frozen=True)
class Hang:
    """Keep the connection open and send nothing more, like a peer that has vanished."""


@dataclasses.dataclass(frozen=True)
class LoseReply:
    """Let the API server carry out the request, and then cut the connection."""


@dataclasses.dataclass(frozen=True)
class Delay:
    """Forward the request after this delay."""

    seconds: float


Fault = Answer | Expire | Drop | Hang | LoseReply | Delay


@dataclasses.dataclass(eq=False)
class FaultRule:
    """A fault to inject into matching requests. Used in `with`, it is cancelled at the end."""

    fault: Fault
    when: Match
    times: int | None
    hits: int = 0

    @property
    def spent(self) -> bool:
        return self.times is not None and self.hits >= self.times

    def cancel(self) -> None:
        self.times = self.hits

    def __enter__(self) -> "FaultRule":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
