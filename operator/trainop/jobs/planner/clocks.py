"""Compares times that different machines stamped.

A kubelet stamps a container's exit with its node's clock, and the API server stamps a deletion
with its own. Those clocks can be minutes apart, so close times say nothing about order.
"""

from datetime import datetime, timedelta

MAX_CLOCK_SKEW = timedelta(minutes=5)


def surely_before(first: datetime | None, second: datetime | None) -> bool:
    """Tell whether `first` came before `second` even if two different clocks stamped them."""
    return first is not None and second is not None and second - first > MAX_CLOCK_SKEW


def on_different_nodes(one: str | None, other: str | None) -> bool:
    """Tell whether both nodes are known, and differ."""
    return bool(one and other and one != other)
