"""Schemas of Kubernetes' own types, derived from kubernetes-asyncio's generated models.

Those models give each field's name and type and whether it is required. The tables here add what
they lack and Go clients depend on: quantities, integer widths and defaults.
"""

import re
from types import SimpleNamespace
from typing import Any

from kubeloop._crds.structural import KEEP_UNKNOWN, Schema, SchemaError, int_or_string
from kubeloop._model.scalars import QUANTITY_PATTERN

_SCALARS: dict[str, Schema] = {
    "str": {"type": "string"},
    "bool": {"type": "boolean"},
    "float": {"type": "number"},
    "datetime": {"type": "string", "format": "date-time"},
}
_QUANTITIES = {
    "V1EmptyDirVolumeSource": {"sizeLimit"},
    "V1PersistentVolumeClaimStatus": {"allocatedResources", "capacity"},
    "V1PersistentVolumeSpec": {"capacity"},
    "V1PodSpec": {"overhead"},
    "V1ResourceFieldSelector": {"divisor"},
    "V1ResourceQuotaSpec": {"hard"},
    "V1ResourceRequirements": {"limits", "requests"},
    "V1VolumeResourceRequirements": {"limits", "requests"},
    "V2MetricTarget": {"averageValue", "value"},
}
_INT_OR_STRING = {"maxSurge", "maxUnavailable", "minAvailable", "port", "targetPort"}
_INT64 = {
    "activeDeadlineSeconds",
    "expirationSeconds",
    "fsGroup",
    "observedGeneration",
    "runAsGroup",
    "runAsUser",
    "seconds",
    "supplementalGroups",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
}
_EMBEDDED_METADATA = {"annotations", "finalizers", "labels", "name", "namespace"}
_ATOMIC = {"V1LabelSelector"}

# The `+default` markers of Kubernetes' Go types, which controller-gen puts in every CRD that embeds
# them. Controllers that copy a pod template into a CRD of their own, as Kueue does, compare the two
# exactly, so both CRDs must fill in the same fields.
_LOCAL_REFERENCES = (
    "V1ConfigMapEnvSource",
    "V1ConfigMapKeySelector",
    "V1ConfigMapProjection",
    "V1ConfigMapVolumeSource",
    "V1LocalObjectReference",
    "V1SecretEnvSource",
    "V1SecretKeySelector",
    "V1SecretProjection",
)
_DEFAULTS: dict[str, dict[str, object]] = {
    **{model: {"name": ""} for model in _LOCAL_REFERENCES},
    "V1AzureDiskVolumeSource": {"fsType": "ext4", "readOnly": False},
    "V1ContainerPort": {"protocol": "TCP"},
    "V1FileKeySelector": {"optional": False},
    "V1GRPCAction": {"service": ""},
    "V1ISCSIVolumeSource": {"iscsiInterface": "default"},
    "V1RBDVolumeSource": {"keyring": "/etc/ceph/keyring", "pool": "rbd", "user": "admin"},
    "V1ScaleIOVolumeSource": {"fsType": "xfs", "storageMode": "ThinProvisioned"},
    "V1ServicePort": {"protocol": "TCP"},
}


def builtin_schema(model: str, field: str, ancestors: tuple[str, ...] = ()) -> Schema:
    """Return the schema of the named model. `field` is the path that errors report."""
    from kubernetes_asyncio.client import models  # slow, and it loads aiohttp

    cls: Any = getattr(models, model, None)
    if not hasattr(cls, "openapi_types"):
        raise SchemaError(f"{field}: kubernetes-asyncio has no model named {model}")
    if model in ancestors:
        raise SchemaError(f"{field}: {model} is recursive, which a schema cannot be")

    attributes = {wire: attribute for attribute, wire in cls.attribute_map.items()}
    if model == "V1ObjectMeta":
        attributes = {wire: attributes[wire] for wire in sorted(_EMBEDDED_METADATA)}
    schema: Schema = {"type": "object"}
    schema["properties"] = {
        wire: _member(cls.openapi_types[attribute], wire, f"{field}.{wire}", (*ancestors, model))
        for wire, attribute in attributes.items()
    }
    for wire, default in _DEFAULTS.get(model, {}).items():
        schema["properties"][wire]["default"] = default
    if required := [wire for wire, attribute in attributes.items() if _required(cls, attribute)]:
        schema["required"] = required
    if model in _ATOMIC:
        schema["x-kubernetes-map-type"] = "atomic"
    return schema


def _member(declared: str, name: str, field: str, ancestors: tuple[str, ...]) -> Schema:
    if inner := re.fullmatch(r"list\[(.+)\]", declared):
        return {"type": "array", "items": _member(inner[1], name, field, ancestors)}
    if inner := re.fullmatch(r"dict[(\[]str, (.+)[)\]]", declared):
        return {"type": "object", "additionalProperties": _member(inner[1], name, field, ancestors)}
    if name in _QUANTITIES.get(ancestors[-1], ()):
        return {**int_or_string(), "pattern": QUANTITY_PATTERN}
    if declared == "object":
        return int_or_string() if name in _INT_OR_STRING else {KEEP_UNKNOWN: True}
    if declared == "int":
        return {"type": "integer", "format": "int64" if name in _INT64 else "int32"}
    if declared in _SCALARS:
        return dict(_SCALARS[declared])
    return builtin_schema(declared, field, ancestors)


def _required(cls: Any, attribute: str) -> bool:
    """Tell whether a field is required. A generated model shows that only by rejecting `None`."""
    strict = SimpleNamespace(local_vars_configuration=SimpleNamespace(client_side_validation=True))
    try:
        getattr(cls, attribute).fset(strict, None)
    except ValueError:
        return True
    return False
