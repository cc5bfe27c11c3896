"""The names that a model's fields have in JSON and in its constructor."""

import difflib
import functools
import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any, cast

from pydantic import AliasChoices, AliasPath
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

# Go style writes these in capitals, in Kubernetes' own kinds and in most CRDs.
_INITIALISMS = frozenset(
    {"acl", "api", "arn", "ca", "cidr", "cpu", "csi", "dns", "fqdn", "fs", "gid", "gpu", "grpc"}
    | {"http", "https", "id", "io", "ip", "ipc", "json", "os", "pem", "pid", "pkcs10", "pvc"}
    | {"qps", "sql", "ssh", "ssl", "tcp", "tls", "ttl", "udp", "ui", "uid", "uri", "url", "uuid"}
    | {"vm", "vpc", "wwn", "yaml"}
)
_IRREGULAR_WORDS = {"apiv3": "APIV3", "ipv4": "IPv4", "ipv6": "IPv6", "mb": "MB", "gb": "GB"}


def json_names(field: str) -> str | AliasChoices:
    """Return the JSON keys that a field is read from, such as `podIp` and `podIP` for `pod_ip`.

    The first is plain camelCase, which is also the name that is written and that a CRD has.
    """
    first, *rest = field.rstrip("_").split("_")  # `from_` stands for the keyword `from`.
    spellings = [first + "".join(words) for words in itertools.product(*map(_spellings, rest))]
    if field.startswith("x_kubernetes_"):
        spellings.append(field.replace("_", "-"))
    names = list(dict.fromkeys([to_camel(field), *spellings]))
    return names[0] if len(names) == 1 else AliasChoices(*names)


def _spellings(word: str) -> list[str]:
    if word in _INITIALISMS:
        return [word.capitalize(), word.upper()]
    if word.removesuffix("s") in _INITIALISMS:
        return [word.capitalize(), word[:-1].upper() + "s"]
    return [word.capitalize(), _IRREGULAR_WORDS.get(word, word.capitalize())]


def check_keywords(cls: type[Any], keywords: Iterable[str]) -> None:
    """Raise `TypeError` for a keyword that the constructor of a pydantic class would drop."""
    fields = cls.__pydantic_fields__
    for keyword in keywords:
        if keyword not in fields and not _reads(cast("Any", cls), keyword):
            raise unknown_field(cls, keyword, fields)


def unknown_field(cls: type, name: str, fields: Collection[str]) -> TypeError:
    """Return the error for a misspelt field. It suggests the closest name, or lists them all."""
    closest = difflib.get_close_matches(name, fields, n=1)
    hint = f"did you mean {closest[0]!r}?" if closest else f"its fields are {', '.join(fields)}"
    return TypeError(f"{cls.__name__} has no field {name!r}: {hint}")


@functools.lru_cache(maxsize=1024)
def _reads(cls: type[Any], keyword: str) -> bool:
    """Tell whether a keyword is an alias, or the class has a validator that may read any."""
    validators = cls.__pydantic_decorators__.model_validators.values()
    if any(validator.info.mode != "after" for validator in validators):
        return True
    fields: Mapping[str, FieldInfo] = cls.__pydantic_fields__
    aliases = (field.validation_alias or json_names(name) for name, field in fields.items())
    return any(keyword in _top_level_keys(alias) for alias in aliases)


def _top_level_keys(alias: str | AliasPath | AliasChoices) -> list[object]:
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [choice if isinstance(choice, str) else choice.path[0] for choice in choices]
