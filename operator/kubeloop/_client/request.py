"""One request to the API server, as the transport takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from kubeloop._client.codec import JSON
from kubeloop._client.credentials import Access


@dataclass(slots=True)
class ApiRequest:
    """One HTTP request. `sent` becomes true once the server may have seen it."""

    method: str
    path: str
    params: Mapping[str, str] | None = None
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    sent: bool = False
    resource: str = ""
    """The resource of a write, such as `pods`. Writes are limited by method and resource."""
    namespace: str = ""
    """The namespace of a write. Each has its own limit, since a webhook may be slow in only one."""

    @property
    def target(self) -> str:
        """The path with its query."""
        return f"{self.path}?{urlencode(self.params)}" if self.params else self.path

    def headers(self, access: Access) -> list[tuple[str, str]]:
        headers = [("Accept", self.accept), *access.impersonation]
        if access.authorization:
            headers.append(("Authorization", access.authorization))
        if self.body is not None:
            headers.append(("Content-Type", self.content_type))
        return headers
