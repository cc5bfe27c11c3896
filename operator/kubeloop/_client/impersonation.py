"""The headers that make the API server treat a request as another user's."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias
from urllib.parse import quote

Headers: TypeAlias = tuple[tuple[str, str], ...]


def impersonation_headers(
    user: str, uid: str, groups: Iterable[str], extra: Mapping[str, Iterable[str]]
) -> Headers:
    """Return the `Impersonate-` headers. An empty `user` or `uid` is left out."""
    headers = [("Impersonate-User", user), ("Impersonate-Uid", uid)]
    headers = [(name, value) for name, value in headers if value]
    headers += [("Impersonate-Group", group) for group in groups]
    for key, values in extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return tuple(headers)


def checked_headers(
    user: str, uid: str, groups: Iterable[str], extra: Mapping[str, Iterable[str]]
) -> Headers:
    """Like `impersonation_headers`, but raise an error for a name that would not arrive as it is.

    The server trims a header, and takes an empty user to mean the client's own.
    """
    if any(isinstance(values, str) for values in (groups, *extra.values())):
        raise TypeError("groups, and each value of extra, must be a list of strings")
    headers = impersonation_headers(user, uid, groups, extra)
    for value in (user, *(value for _, value in headers)):
        if not value or value != value.strip() or not value.isprintable():
            raise ValueError(
                f"{value!r} cannot be impersonated: it is blank, padded or unprintable"
            )
    return headers
