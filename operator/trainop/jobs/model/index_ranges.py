"""Sets of replica indexes, held as ranges so that 10,000 in a row cost as much as one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, MutableSet
from itertools import chain

from trainop_api.rules import MAX_REPLICAS


class IndexRanges(MutableSet[int]):
    """A set of integers that iterates in ascending order.

    `union` and `difference` take time by the number of ranges. The operators that every set has
    take time by the number of members.
    """

    __slots__ = ("_edges",)

    def __init__(self, indexes: Iterable[int] = ()) -> None:
        self._edges: list[int] = []
        """The start and the stop of each range in turn, ascending. Ranges never touch."""
        if not indexes:
            return
        if isinstance(indexes, range) and indexes.step == 1:
            self._edges += indexes.start, indexes.stop
            return
        for index in sorted(set(indexes)):
            if self._edges and self._edges[-1] == index:
                self._edges[-1] += 1
            else:
                self._edges += index, index + 1

    def __contains__(self, index: object) -> bool:
        return isinstance(index, int) and bisect_right(self._edges, index) % 2 == 1

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges()) if self._edges else iter(())

    def __len__(self) -> int:
        return sum(self._edges[1::2]) - sum(self._edges[::2]) if self._edges else 0

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __repr__(self) -> str:
        return f"IndexRanges({format_indexes(self)})"

    def ranges(self) -> Iterator[range]:
        return map(range, self._edges[::2], self._edges[1::2])

    def add(self, value: int) -> None:
        self._assign(value, value + 1, member=True)

    def discard(self, value: int) -> None:
        self._assign(value, value + 1, member=False)

    def add_range(self, indexes: range) -> None:
        self._assign(indexes.start, indexes.stop, member=True)

    def copy(self) -> "IndexRanges":
        result = IndexRanges.__new__(IndexRanges)
        result._edges = self._edges.copy()
        return result

    def union(self, *others: "IndexRanges") -> "IndexRanges":
        return self._combined(others, member=True)

    def difference(self, *others: "IndexRanges") -> "IndexRanges":
        return self._combined(others, member=False)

    def discard_from(self, start: int) -> None:
        """Remove `start` and every higher index."""
        if self._edges and self._edges[-1] > start:
            self._assign(start, self._edges[-1], member=False)

    def below(self, stop: int) -> "IndexRanges":
        """Return the indexes that are less than `stop`."""
        result = self.copy()
        result.discard_from(stop)
        return result

    def _combined(self, others: Iterable["IndexRanges"], *, member: bool) -> "IndexRanges":
        result = self.copy()
        for other in filter(None, others):
            for each in other.ranges():
                result._assign(each.start, each.stop, member=member)
        return result

    def _assign(self, start: int, stop: int, *, member: bool) -> None:
        """Put all indexes from `start` up to `stop` into the set, or take them out."""
        if start >= stop:
            return
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        # An odd position is inside a range. An end needs an edge if its neighbour differs from it.
        ends = ((start, low), (stop, high))
        self._edges[low:high] = [edge for edge, position in ends if position % 2 != member]


def format_indexes(indexes: Iterable[int]) -> str:
    """Write a set of indexes like `0-5,7`."""
    if not indexes:
        return ""
    ranges = (indexes if isinstance(indexes, IndexRanges) else IndexRanges(indexes)).ranges()
    return ",".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in ranges)


def parse_indexes(text: str | None) -> IndexRanges:
    """Read what `format_indexes` wrote. Anything else in the text is skipped."""
    indexes = IndexRanges()
    for part in text.split(",") if text else ():
        low, _, high = part.partition("-")
        if low.isdecimal() and (high or low).isdecimal():
            indexes.add_range(range(int(low), min(int(high or low) + 1, MAX_REPLICAS)))
    return indexes
