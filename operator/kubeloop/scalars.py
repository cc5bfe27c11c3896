"""The scalar types of the Kubernetes API, for use in models.

Like the models that hold them, they read whatever the API server may have stored.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, PlainSerializer, WithJsonSchema

# The grammar of a quantity: a signed number, then a binary, decimal or exponent suffix.
_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
_INT_OR_STRING: dict[str, Any] = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}


def _rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(microsecond=0, tzinfo=None).isoformat() + "Z"


Int32 = Annotated[int, WithJsonSchema({"type": "integer", "format": "int32"})]
"""An integer that Go clients read into 32 bits. Only the API server checks the range."""

Int64 = Annotated[int, WithJsonSchema({"type": "integer", "format": "int64"})]
"""An integer that Go clients read into 64 bits."""

Time = Annotated[AwareDatetime, PlainSerializer(_rfc3339, return_type=str, when_used="json")]
"""An aware datetime, written in UTC. Writing drops the fraction of a second."""

IntOrString = Annotated[int | str, WithJsonSchema(_INT_OR_STRING)]
"""A number or a name, as a port is."""

Quantity = Annotated[
    int | str,
    WithJsonSchema(
        {**_INT_OR_STRING, "pattern": f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"}
    ),
]
"""An amount such as `2`, `500m` or `1Gi`, kept as it was written."""
