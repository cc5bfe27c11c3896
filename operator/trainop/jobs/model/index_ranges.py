"""Sets of replica indexes."""

from collections.abc import Iterable

from trainop_api.rules import MAX_REPLICAS


def format_indexes(indexes: Iterable[int]) -> str:
    """Write a set of indexes like `0-5,7`."""
    runs: list[list[int]] = []
    for index in sorted(indexes):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def parse_indexes(text: str | None) -> set[int]:
    """Read what `format_indexes` wrote. Anything else in the text is skipped."""
    indexes: set[int] = set()
    for run in (text or "").split(","):
        low, _, high = run.partition("-")
        if low.isdecimal() and (high or low).isdecimal():
            indexes.update(range(int(low), min(int(high or low) + 1, MAX_REPLICAS)))
    return indexes
