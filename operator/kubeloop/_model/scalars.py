"""The scalar types of the Kubernetes API, for use in models.

Their formats and patterns go into the CRD only, so any stored value still decodes.
"""

import functools
import re
from datetime import UTC, datetime
from decimal import Context, Decimal, localcontext
from typing import Annotated

from pydantic import AwareDatetime, PlainSerializer

from kubeloop._model.markers import Keywords

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
QUANTITY_PATTERN = f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"
_SUFFIXES = {
    **{suffix: Decimal(1024) ** (n + 1) for n, suffix in enumerate(f"{s}i" for s in "KMGTPE")},
    **{suffix: Decimal(1000) ** (n - 3) for n, suffix in enumerate([*"num", "", *"kMGTPE"])},
}
_LARGEST = Decimal(2**63 - 1)


def parse_quantity(quantity: int | str) -> Decimal:
    """Return the amount that a quantity stands for, capped at 64 bits as in Kubernetes.

    Raises `ValueError` for text that is not a quantity.
    """
    if (amount := _amount(str(quantity))) is None:
        raise ValueError(f"{quantity!r} is not a quantity such as 2, 500m or 1Gi")
    return amount


@functools.lru_cache(maxsize=256)
def _amount(text: str) -> Decimal | None:
    found = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:([eE][-+]?\d+)|(\w*))", text)
    if not found or (found[3] or "") not in _SUFFIXES:
        return None
    with localcontext(Context(traps=[])) as context:
        amount = context.create_decimal(found[1] + (found[2] or "")) * _SUFFIXES[found[3] or ""]
    return max(-_LARGEST, min(amount, _LARGEST))


def _rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(microsecond=0, tzinfo=None).isoformat() + "Z"


Int32 = Annotated[int, Keywords(format="int32")]
"""An integer that Go clients read into 32 bits. Only the API server checks the range."""

Int64 = Annotated[int, Keywords(format="int64")]
"""An integer that Go clients read into 64 bits."""

Time = Annotated[AwareDatetime, PlainSerializer(_rfc3339, return_type=str, when_used="json")]
"""An aware datetime, written in UTC. Writing drops the fraction of a second."""

IntOrString = int | str
"""A number or a name, such as a port. It is the only union that a CRD can hold."""

Quantity = Annotated[IntOrString, Keywords(pattern=QUANTITY_PATTERN)]
"""An amount such as `2`, `500m` or `1Gi`, kept as it was written."""
