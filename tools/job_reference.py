"""The text of docs/job-reference.md, generated from the schemas of the CRDs."""

import kubeloop
from trainop_api import Job, ReplicaSpec, RunPolicy

_INTRODUCTION = """\
# Job reference

<!-- Generated from api/trainop_api by `make generate`. -->

Every field of every kind, as `kubectl explain` shows it. A field is optional unless it is marked
required. Under *Admission* is what the API server says when it rejects a value. Those marked
*at creation* do not apply to later edits, and no rule blocks a write to a job that was stored
before the rule existed.
"""
# Fields whose members are not listed: Kubernetes documents them, or they are internal.
_NOT_EXPANDED = {"template", "metrics", "resources", "volumes", "VolumeMounts", "labelSelector"}
_NOT_EXPANDED |= {"attempt", "restartDelay", "nodeFailures", "defaults"}
_NOT_EXPANDED |= {"env", "resourcesPerNode", "secretRef", "lifecycle"}


def page(models: list[type[Job]], others: list[type[kubeloop.Resource]]) -> str:
    """Return the page for these kinds of job, and for the other objects that they name."""
    common = kubeloop.schema(Job)["properties"]["status"]
    sections = [
        _INTRODUCTION,
        _section("A role", "An entry of a kind's replica map.", kubeloop.schema(ReplicaSpec)),
        _section("runPolicy", "`spec.runPolicy` of every kind.", kubeloop.schema(RunPolicy)),
        _section("status", "The status of every kind.", common),
    ]
    for model in models:
        schema, resource = kubeloop.schema(model), model.resource_type
        fields = schema["properties"]
        del fields["apiVersion"], fields["kind"], fields["metadata"]["properties"]
        _link_run_policy(schema)
        if key := model.replica_key():
            fields["spec"]["properties"][key]["additionalProperties"] = _link(
                "[role](#a-role)", fields["spec"]["properties"][key]["additionalProperties"]
            )
        own = fields["status"]["properties"]
        for name, shared in common["properties"].items():
            if own[name].get("description") == shared.get("description"):
                del own[name]
        versions = " and ".join(f"`{each.resource_type.api_version}`" for each in model.versions())
        lead = f"{versions}. {schema['description']}"
        sections.append(_section(resource.kind, lead, schema))
    for other in others:
        schema, resource = kubeloop.schema(other), other.resource_type
        schema["properties"] = {"spec": schema["properties"]["spec"]}
        _link_run_policy(schema)
        sections.append(
            _section(resource.kind, f"`{resource.api_version}`. {schema['description']}", schema)
        )
    return "\n".join(sections)


def _link_run_policy(schema: dict) -> None:
    if "runPolicy" in (fields := schema["properties"]["spec"]["properties"]):
        fields["runPolicy"] = _link("[runPolicy](#runpolicy)")


def _link(text: str, role: dict | None = None) -> dict:
    """Return a schema that links to a shared section, with only the rules that this kind adds."""
    shared = {message for _, message in _rules(kubeloop.schema(ReplicaSpec), "")}
    own = [{"message": f"a role {m}"} for _, m in _rules(role or {}, "") if m not in shared]
    return {"link": text, "x-kubernetes-validations": own}


def _section(title: str, lead: str, schema: dict) -> str:
    lines = [f"## {title}", "", lead, "", "| Field | Type | Meaning |", "|---|---|---|"]
    lines += _rows(schema, "")
    if rules := list(dict.fromkeys(_rules(schema, ""))):
        lines += ["", "| Admission | Message |", "|---|---|"]
        lines += [f"| `{field}` | {_escaped(message)} |" for field, message in rules]
    return "\n".join(lines) + "\n"


def _rows(schema: dict, prefix: str):
    for name, member in schema.get("properties", {}).items():
        if prefix or name not in ("metadata", "spec", "status"):
            required = ", required" if name in schema.get("required", ()) else ""
            meaning = _escaped(member.get("description", ""))
            yield f"| `{prefix}{name}` | {_type(member)}{required} | {meaning} |"
        if name not in _NOT_EXPANDED:
            element = _element(member)
            yield from _rows(element or member, f"{prefix}{name}{'[]' if element else ''}.")


def _rules(schema: dict, field: str):
    for rule in schema.get("x-kubernetes-validations", ()):
        text = rule.get("rule", "")
        if "|| !(" in text and "oldSelf." in text and not rule.get("optionalOldSelf"):
            continue  # the half of a rule that covers edits
        path = (field + rule.get("fieldPath", "").replace("'", "")).lstrip(".")
        yield path, rule["message"] + (" (*at creation*)" if _at_creation(rule, schema) else "")
    for name, member in schema.get("properties", {}).items():
        yield from _rules(member, f"{field}.{name}")
    if element := _element(schema):
        yield from _rules(element, f"{field}[]")


def _at_creation(rule: dict, schema: dict) -> bool:
    alike = [r for r in schema["x-kubernetes-validations"] if r["message"] == rule["message"]]
    return len(alike) == 1 and rule.get("rule", "").startswith("oldSelf.hasValue()")


def _element(schema: dict) -> dict | None:
    return schema.get("items") or schema.get("additionalProperties")


def _type(schema: dict) -> str:
    if element := _element(schema):
        return f"{'list' if 'items' in schema else 'map'} of {_type(element)}"
    if schema.get("format") == "date-time":
        return "time"
    return schema.get("link") or schema.get("type", "quantity")


def _escaped(text: str) -> str:
    return text.replace("<", "&lt;").replace("|", "\\|")
