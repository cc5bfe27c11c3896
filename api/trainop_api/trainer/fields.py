"""The types and markers that a TrainJob and its runtime have in common."""

from typing import Annotated, Any

from kubeloop import Keywords, Rule, SchemaOf

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"

Json = dict[str, Any]
Metadata = Annotated[Json, SchemaOf("V1ObjectMeta")]


def keyed_by(key: str, most: int) -> Keywords:
    """On a list: its items are told apart by a field, so that server-side apply merges them."""
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return Keywords(keyed, maxItems=most)


def refused(instead: str) -> Rule:
    """On a field that is in the schema only so that it is rejected, and not silently dropped."""
    return Rule("false", f"is not supported: {instead}", lambda _: False)


def refused_value(value: str | bool, instead: str) -> Rule:
    """On a field: reject one of its values."""
    in_cel = str(value).lower() if isinstance(value, bool) else f"'{value}'"
    message = f"{in_cel.strip(chr(39))} is not supported: {instead}"
    return Rule(f"self != {in_cel}", message, lambda given: given != value)


Variables = Annotated[tuple[Annotated[Json, SchemaOf("V1EnvVar")], ...], keyed_by("name", 128)]
