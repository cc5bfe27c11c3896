"""Builds the manifests that tell the API server where and when to call the webhooks."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from kubeloop._model.resource import Key
from kubeloop._webhooks import conversion
from kubeloop._webhooks.admission import Hook


def admission_configurations(
    hooks: Iterable[Hook[Any]],
    namespaces: Sequence[str],
    name: str,
    at: Key | str,
    ca_bundle: bytes,
) -> list[Any]:
    """Return a configuration for the mutating hooks and one for the others, if there are any."""
    entries: dict[str, list[Any]] = {}
    for hook in hooks:
        entry = _entry(hook, namespaces, _client_config(at, hook.path, ca_bundle))
        entries.setdefault("Mutating" if hook.mutating else "Validating", []).append(entry)
    return [
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{kind}WebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": webhooks,
        }
        for kind, webhooks in sorted(entries.items())
    ]


def conversion_settings(at: Key | str, ca_bundle: bytes) -> dict[str, Any]:
    """Return a CRD's `spec.conversion`."""
    target = _client_config(at, conversion.PATH, ca_bundle)
    return {
        "strategy": "Webhook",
        "webhook": {"clientConfig": target, "conversionReviewVersions": ["v1"]},
    }


def _client_config(at: Key | str, path: str, ca_bundle: bytes) -> dict[str, Any]:
    target: dict[str, Any] = (
        {"url": at.rstrip("/") + path}
        if isinstance(at, str)
        else {"service": {"namespace": at.namespace, "name": at.name, "path": path}}
    )
    if ca_bundle:
        target["caBundle"] = base64.b64encode(ca_bundle).decode()
    return target


def _entry(hook: Hook[Any], namespaces: Sequence[str], target: dict[str, Any]) -> dict[str, Any]:
    resource = hook.model.resource_type
    rule = {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": list(hook.operations),
    }
    entry = {
        "name": hook.name,
        "clientConfig": target,
        "rules": [rule],
        "failurePolicy": "Ignore" if hook.fail_open else "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    if namespaces:
        only = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
        entry["namespaceSelector"] = {"matchExpressions": [only]}
    return entry
