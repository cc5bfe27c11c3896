"""How long to wait before a retry."""

import random


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Return an exponential backoff delay, given the number of earlier failures.

    The delay is `first` when `failures` is 0, and doubles with each failure up to `longest`.
    """
    return min(longest, first * 2.0 ** min(failures, 64))


def jitter(seconds: float, spread: float) -> float:
    """Randomize a delay by up to the fraction `spread`, so that clients do not retry in step."""
    return seconds * random.uniform(1 - spread, 1 + spread)
