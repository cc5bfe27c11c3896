"""Builds a container's environment variables by the kubelet's rules."""

import re
from collections.abc import Iterable, Mapping

from trainop.local.addresses import LOOPBACK
from trainop.local.config_reader import ConfigReader, ContainerConfigError
from trainop.local.objects import Json, RawPod

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_LABEL_OR_ANNOTATION = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each `$(NAME)` that is defined. `$$` stands for one `$`."""
    return _REFERENCE.sub(
        lambda found: "$" if found[0] == "$$" else variables.get(found[1], found[0]), text
    )


def resolve(entries: Iterable[Json], pod: RawPod) -> dict[str, str]:
    """Return the values of literal and `fieldRef` entries. Each sees only those before it."""
    variables: dict[str, str] = {}
    for entry in entries:
        if source := entry.get("valueFrom"):
            variables[entry["name"]] = field_value(pod, source["fieldRef"]["fieldPath"])
        else:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
    return variables


def field_value(pod: RawPod, path: str) -> str:
    """Return what a `fieldRef` points at. The API server has checked the path."""
    if found := _LABEL_OR_ANNOTATION.fullmatch(path):
        entries: Mapping[str, str] = getattr(pod.metadata, found[1])
        return entries.get(found[2], "")
    part, _, name = path.partition(".")
    if part == "status":
        return LOOPBACK
    return str(pod.spec.get(name, "") if part == "spec" else getattr(pod.metadata, name))


async def inline_config_values(container: Json, reader: ConfigReader) -> list[Json]:
    """Return the container's variables, with those from ConfigMaps and Secrets as literals."""
    entries: list[Json] = []
    for source in container.get("envFrom") or ():
        kind = "configMap" if "configMapRef" in source else "secret"
        data = await reader.read(kind, source[f"{kind}Ref"])
        entries += [_literal(source.get("prefix", "") + key, value) for key, value in data.items()]
    for entry in container.get("env") or ():
        source = entry.get("valueFrom") or {}
        kind = next((kind for kind in ("configMap", "secret") if f"{kind}KeyRef" in source), "")
        if not kind:
            entries.append(entry)
            continue
        reference = source[f"{kind}KeyRef"]
        data = await reader.read(kind, reference)
        if reference["key"] in data:
            entries.append(_literal(entry["name"], data[reference["key"]]))
        elif not reference.get("optional"):
            raise ContainerConfigError(
                f'{kind} "{reference["name"]}" has no key {reference["key"]}'
            )
    return entries


def _literal(name: str, value: bytes) -> Json:
    return {"name": name, "value": value.decode(errors="surrogateescape").replace("$", "$$")}
