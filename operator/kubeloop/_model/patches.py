"""Patches and comparisons of JSON values. Pure functions only."""

from collections.abc import Mapping
from typing import Any


def merge_patch(old: Any, new: Any) -> Any:
    """Return a merge patch that sets all of `new`, and deletes what only `old` has.

    Unchanged values are sent too: in `old` they may be a model's defaults, and not stored.
    """
    if not isinstance(old, Mapping) or not isinstance(new, Mapping):
        return new
    return dict.fromkeys(old) | {name: merge_patch(old.get(name), new[name]) for name in new}


def contains(whole: Any, part: Any) -> bool:
    """Tell whether every field of `part` is equal in `whole`. Lists must match item by item."""
    if isinstance(part, Mapping) and isinstance(whole, Mapping):
        return all(contains(whole.get(name), value) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return bool(whole == part)


def json_patch(target: Mapping[str, Any], patch: Mapping[str, Any], at: str = "") -> list[Any]:
    """Return the JSON Patch operations that have the effect of a merge patch on `target`."""
    operations: list[Any] = []
    for name, value in patch.items():
        path = f"{at}/{name.replace('~', '~0').replace('/', '~1')}"
        if value is None:
            if name in target:
                operations.append({"op": "remove", "path": path})
        elif isinstance(value, Mapping):
            if not isinstance(below := target.get(name), Mapping):
                operations.append({"op": "add", "path": path, "value": {}})
                below = {}
            operations += json_patch(below, value, path)
        else:
            operations.append({"op": "add", "path": path, "value": value})
    return operations
