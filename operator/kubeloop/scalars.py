"""The scalar types of the Kubernetes API, for use in models.

Like the models that hold them, they read whatever the API server may have stored.
"""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AwareDatetime, PlainSerializer

from kubeloop.crds.markers import Keywords

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
QUANTITY_PATTERN = f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"


def _rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(microsecond=0, tzinfo=None).isoformat() + "Z"


Int32 = Annotated[int, Keywords(format="int32")]
"""An integer that Go clients read into 32 bits. Only the API server checks the range."""

Int64 = Annotated[int, Keywords(format="int64")]
"""An integer that Go clients read into 64 bits."""

Time = Annotated[AwareDatetime, PlainSerializer(_rfc3339, return_type=str, when_used="json")]
"""An aware datetime, written in UTC. Writing drops the fraction of a second."""

IntOrString = int | str
"""A number or a name, as a port is. It is the only union that a CRD can hold."""

Quantity = Annotated[IntOrString, Keywords(pattern=QUANTITY_PATTERN)]
"""An amount such as `2`, `500m` or `1Gi`, kept as it was written."""
