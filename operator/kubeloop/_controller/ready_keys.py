"""The keys of a work queue that are due, in the order in which workers are to take them."""

from collections import OrderedDict
from collections.abc import Iterator

from kubeloop._model.resource import Key
from kubeloop._util.fair_share import FairShare


class ReadyKeys:
    """The keys of one priority, each with when it became due.

    They come out oldest first. With a `share`, that holds within a namespace, and the namespaces
    that it allows take turns.
    """

    def __init__(self, share: FairShare | None) -> None:
        self._share = share
        self._lines: OrderedDict[str, OrderedDict[Key, float]] = OrderedDict()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Key]:
        return (key for line in self._lines.values() for key in line)

    def __contains__(self, key: Key) -> bool:
        return key in self._lines.get(self._line_of(key), ())

    def add(self, key: Key, due: float) -> None:
        """Add a key that is not here yet."""
        if (name := self._line_of(key)) not in self._lines:
            self._lines[name] = OrderedDict()
        self._lines[name][key] = due
        self._count += 1

    def remove(self, key: Key) -> float:
        """Remove a key, and return when it became due."""
        name = self._line_of(key)
        due = self._lines[name].pop(key)
        if not self._lines[name]:
            del self._lines[name]
        self._count -= 1
        return due

    def take(self) -> tuple[Key, float] | None:
        """Remove and return the next key, if there is one that may be worked on now."""
        for name, line in self._lines.items():
            if self._share is None or self._share.allows(name):
                self._lines.move_to_end(name)
                return (key := next(iter(line))), self.remove(key)
        return None

    def _line_of(self, key: Key) -> str:
        return key[0] if self._share else ""
