"""Size limits on input files. A YAML alias counts as the value that it stands for."""

from collections.abc import Iterable
from dataclasses import dataclass

import yaml

MIB = 1 << 20
MAX_FILE_BYTES = 16 * MIB
MAX_VALUES = 500_000
MAX_DEPTH = 200
MAX_REQUEST_BYTES = 3 * MIB
"""The API server's limit on a request's body, which no flag changes."""
DEFAULT_ETCD_BYTES = 3 * MIB // 2
"""What etcd stores under one key, unless its `--max-request-bytes` is raised."""
MAX_ANNOTATION_BYTES = 256 << 10

TOO_DEEP = f"it is nested too deeply: the limit is {MAX_DEPTH} levels"
TOO_MANY_VALUES = f"it expands to more than {MAX_VALUES:,} values, which is the limit"


@dataclass
class _Size:
    values: int = 0
    characters: int = 0
    depth: int = 0


def check_expansion(events: Iterable[yaml.Event]) -> None:
    """Raise `ValueError` as soon as a YAML stream exceeds a limit, before any value is built."""
    values = characters = 0
    anchors: dict[str | None, _Size | None] = {}  # None while the anchored value is still open
    # For each open list or mapping: its anchor, the totals before it, and its children's depth.
    opened: list[tuple[str | None, _Size]] = []
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            values, characters, depth = values + 1, characters + len(event.value), 0
            if event.anchor:
                anchors[event.anchor] = _Size(1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size(values, characters)))
            values, depth, anchors[event.anchor] = values + 1, 0, None
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            depth = before.depth + 1
            anchors[anchor] = _Size(values - before.values, characters - before.characters, depth)
        elif isinstance(event, yaml.AliasEvent):
            if (size := anchors.get(event.anchor, _Size(1))) is None:
                raise ValueError(f"an alias refers to itself: *{event.anchor}")
            values, characters = values + size.values, characters + size.characters
            depth = size.depth
        else:
            continue
        if len(opened) + depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if values > MAX_VALUES:
            raise ValueError(TOO_MANY_VALUES)
        if characters > MAX_FILE_BYTES:
            raise ValueError(f"its aliases expand to more than the limit of {mib(MAX_FILE_BYTES)}")
        if opened and depth > opened[-1][1].depth:
            opened[-1][1].depth = depth


def mib(size: int) -> str:
    """Format a number of bytes, like `1.5 MiB`."""
    return f"{size / MIB:.3g} MiB"
