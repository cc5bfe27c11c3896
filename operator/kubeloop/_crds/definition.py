"""Generates a CustomResourceDefinition from one model for each version."""

import copy
from typing import Any

from kubeloop._crds.builtin import builtin_schema
from kubeloop._crds.structural import (
    KEEP_UNKNOWN,
    Schema,
    SchemaError,
    check_pattern,
    structural_schema,
)
from kubeloop._model.markers import (
    EACH,
    Category,
    Column,
    ExtraField,
    Keywords,
    Path,
    Rule,
    Scale,
    SchemaOf,
    ShortName,
    markers_of,
)
from kubeloop._model.resource import Model, Resource


def crd(model: type[Resource], *other_versions: type[Resource]) -> dict[str, Any]:
    """Return the CRD that stores `model`'s version and also serves the others.

    A model with a `status` field gets the status subresource. Between versions, the API server
    only changes `apiVersion` and drops the fields that the stored one lacks: to convert them, use
    `Webhooks.crd`. Raises `SchemaError` for a field that no CRD can describe.
    """
    versions = (model, *other_versions)
    _check_versions(versions)
    resource = model.resource_type
    names: dict[str, Any] = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    for field, sort in (("shortNames", ShortName), ("categories", Category)):
        if found := [marker.name for _, marker in markers_of(model) if isinstance(marker, sort)]:
            names[field] = found
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "names": names,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "versions": [_version(version, stored=version is model) for version in versions],
        },
    }


def schema(model: type[Model]) -> dict[str, Any]:
    """Return a model's structural OpenAPI schema with its rules, as a CRD holds it."""
    root = structural_schema(model)
    if issubclass(model, Resource):
        root["properties"] = {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            **root["properties"],
            # A CRD may not describe the rest. `name` is here so that a rule's error can name it.
            "metadata": {"type": "object", "properties": {"name": {"type": "string"}}},
        }
    # Shapes first, then keywords, then rules: each can refer to what the earlier ones added.
    markers = markers_of(model)
    for path, marker in markers:
        if isinstance(marker, SchemaOf):
            node, field, _ = _find(root, path, model.__name__)
            node.pop(KEEP_UNKNOWN, None)
            node |= builtin_schema(marker.model, field)
    for path, marker in markers:
        if isinstance(marker, ExtraField):
            node, _, _ = _find(root, path, model.__name__)
            node.setdefault("properties", {}).setdefault(marker.name, copy.deepcopy(marker.schema))
    for path, marker in markers:
        if isinstance(marker, Keywords):
            node, field, _ = _find(root, path, model.__name__)
            node |= copy.deepcopy(marker.keywords)
            check_pattern(node, field)
    for path, marker in markers:
        if isinstance(marker, Rule):
            node, field, has_old_self = _find(root, path, model.__name__)
            validation = _validation(marker, field, has_old_self)
            node.setdefault("x-kubernetes-validations", []).append(validation)
    return root


def _check_versions(models: tuple[type[Resource], ...]) -> None:
    seen: dict[str, tuple[object, ...]] = {}
    for model in models:
        resource = getattr(model, "resource_type", None)
        if resource is None or "." not in resource.group:
            raise SchemaError(f"{model.__name__} needs a plural, and a group such as example.com")
        identity = (resource.group, resource.kind, resource.plural, resource.namespaced)
        if resource.version in seen or any(other != identity for other in seen.values()):
            raise SchemaError(
                f"{model.__name__} must have a version of its own, and the group, kind, plural "
                f"and scope of {models[0].__name__}"
            )
        seen[resource.version] = identity


def _version(model: type[Resource], *, stored: bool) -> dict[str, Any]:
    columns = []
    subresources: dict[str, Any] = {"status": {}} if "status" in model.model_fields else {}
    for _, marker in markers_of(model):
        if isinstance(marker, Column):
            column = {"name": marker.name, "type": marker.type, "jsonPath": marker.json_path}
            columns.append({**column, "priority": 1} if marker.wide else column)
        elif isinstance(marker, Scale):
            subresources["scale"] = {
                "specReplicasPath": marker.spec_replicas,
                "statusReplicasPath": marker.status_replicas,
                **({"labelSelectorPath": marker.selector} if marker.selector else {}),
            }
    return {
        "name": model.resource_type.version,
        "served": True,
        "storage": stored,
        **({"additionalPrinterColumns": columns} if columns else {}),
        **({"subresources": subresources} if subresources else {}),
        "schema": {"openAPIV3Schema": schema(model)},
    }


def _find(node: Schema, path: Path, field: str) -> tuple[Schema, str, bool]:
    """Return the schema at `path`, its name, and whether `oldSelf` is available there.

    The API server can match a list's items with their old values only if the list is of type `map`.
    """
    has_old_self = True
    for step in path:
        field += "[*]" if step == EACH else f".{step}"
        if step != EACH:
            below = node.get("properties", {}).get(step)
        elif below := node.get("items"):
            has_old_self &= node.get("x-kubernetes-list-type") == "map"
        else:
            below = node.get("additionalProperties")
        if below is None:
            raise SchemaError(f"{field}: a marker points here, but the schema has no such field")
        node = below
    return node, field, has_old_self


def _validation(rule: Rule, field: str, has_old_self: bool) -> dict[str, Any]:
    validation: dict[str, Any] = {"rule": rule.cel, "message": rule.message}
    if rule.field:
        validation["fieldPath"] = rule.field
    if rule.on != "update" and "oldSelf" in rule.cel:
        raise SchemaError(f"{field}: a rule that reads oldSelf needs on='update'")
    if rule.on != "write" and not has_old_self:
        raise SchemaError(
            f"{field}: oldSelf is not available in a list's items: put the rule on the list"
        )
    if rule.on == "create":
        validation |= {"rule": f"oldSelf.hasValue() || ({rule.cel})", "optionalOldSelf": True}
    elif rule.on == "write" and has_old_self:
        # Accept a value that breaks the rule but is unchanged. The API server does that by itself
        # (validation ratcheting), but before 1.33 not for writes to the status.
        ratcheted = f"({rule.cel}) || (oldSelf.hasValue() && oldSelf.value() == self)"
        validation |= {"rule": ratcheted, "optionalOldSelf": True}
    return validation
