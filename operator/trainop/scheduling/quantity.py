"""Converts quantities to and from whole thousandths, the API server's precision for pods."""

import functools
import math

from kubeloop import parse_quantity

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}


@functools.lru_cache(maxsize=4096)
def to_milli(quantity: int | str) -> int:
    """Return a quantity in thousandths, rounded up, or raise `ValueError`."""
    return math.ceil(parse_quantity(quantity).scaleb(3))


def from_milli(milli: int) -> str:
    """Format thousandths as a quantity, without rounding."""
    whole, rest = divmod(milli, 1000)
    if rest:
        return f"{milli}m"
    for suffix, size in reversed(_BINARY.items()):
        if abs(whole) >= 1024**2 and whole % size == 0:  # Write 1024 GPUs as 1024, not 1Ki.
            return f"{whole // size}{suffix}"
    return str(whole)
