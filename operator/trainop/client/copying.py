"""Builds the copy of a job that `rerun` submits."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from kubeloop import Client, NotFound
from trainop.client.submitting import ConfigMap, Document
from trainop.errors import UserError
from trainop.files.script import with_random_suffix
from trainop.jobs import ResolvedJob
from trainop.jobs.model.labels import CANCEL, CODE_OF
from trainop.kinds.trainjob.patches import KUEUE

_OF_ONE_RUN = {
    CANCEL,
    "kubectl.kubernetes.io/last-applied-configuration",
    *(
        f"kueue.x-k8s.io/{name}"
        for name in (
            "cluster-queue-name",
            "local-queue-name",
            "podset",
            "prebuilt-workload-name",
            "workload",
        )
    ),
}
"""Labels and annotations that others put on a job or its templates, and that a copy must lack."""
_RANDOM_SUFFIX = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5}$")


async def copy_of(client: Client, job: ResolvedJob, name: str | None) -> list[Document]:
    """Return the job's code and the job, under a new name and not suspended."""
    name = name or with_random_suffix(_RANDOM_SUFFIX.sub("", job.name))
    untyped = await client.discover(job.kind.model.resource_type.api_version, job.kind.name)
    stored = (await client.get(untyped, job.name, job.namespace)).to_wire()
    spec = stored["spec"]
    spec.get("runPolicy", spec).pop("suspend", None)
    if patches := spec.get("runtimePatches"):
        spec["runtimePatches"] = [each for each in patches if each["manager"] != KUEUE]
    code: dict[str, Document] = {}
    for mapping in _mappings(spec):
        if isinstance(metadata := mapping.get("metadata"), dict):
            metadata |= _without_run(metadata)
        source = mapping.get("configMap")
        old = source.get("name", "") if isinstance(source, dict) else ""
        if source and old.startswith(f"{job.name}-code-"):
            source["name"] = name + old.removeprefix(job.name)
            if old not in code:
                code[old] = await _copy_of_code(client, job, old, source["name"], name)
    metadata = {"name": name, "namespace": job.namespace, **_without_run(stored["metadata"])}
    header = {"apiVersion": job.kind.model.resource_type.api_version, "kind": job.kind.name}
    return [*code.values(), header | {"metadata": metadata, "spec": spec}]


async def _copy_of_code(
    client: Client, job: ResolvedJob, old: str, new: str, owner: str
) -> Document:
    with contextlib.suppress(NotFound):
        found = await client.get(ConfigMap, old, job.namespace)
        metadata = {"name": new, "namespace": job.namespace, "labels": {CODE_OF: owner}}
        content = {each: found[each] for each in ("data", "binaryData") if found.get(each)}
        header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        return header | {"immutable": True, **content}
    raise UserError(f"the code of {job.name}, the ConfigMap {old}, has been deleted")


def _without_run(metadata: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    return {
        field: {key: value for key, value in metadata[field].items() if key not in _OF_ONE_RUN}
        for field in ("labels", "annotations")
        if metadata.get(field)
    }


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every mapping in a spec, since each kind has its templates in a place of its own."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _mappings(each)
