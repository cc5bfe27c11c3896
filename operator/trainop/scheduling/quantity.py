"""Amounts of resources as whole thousandths, the precision that the API server keeps for pods."""

import functools
import math

from kubeloop import parse_quantity

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}


@functools.lru_cache(maxsize=4096)
def to_milli(quantity: int | str) -> int:
    """Return a quantity in thousandths, rounded up, or raise `ValueError`."""
    return math.ceil(parse_quantity(quantity).scaleb(3))


def from_milli(milli: int) -> str:
    """Write thousandths as a quantity, exactly."""
    whole, rest = divmod(milli, 1000)
    if rest:
        return f"{milli}m"
    for suffix, size in reversed(_BINARY.items()):
        if abs(whole) >= 1024**2 and whole % size == 0:  # 1Ki would be an odd number of GPUs.
            return f"{whole // size}{suffix}"
    return str(whole)
