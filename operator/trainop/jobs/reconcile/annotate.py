"""Changes the annotations of a pod, for companions that pass values to it while it runs."""

from collections.abc import Mapping

from kubeloop import ApiError, Client, Conflict, NotFound
from trainop.jobs.model.objects import Pod


async def annotate(client: Client, pod: Pod, annotations: Mapping[str, str | None]) -> None:
    """Patch a pod's annotations, unless it is gone or another pod has taken its name."""
    meta = pod.metadata
    patch = {"metadata": {"uid": meta.uid, "annotations": annotations}}
    try:
        await client.patch(Pod, meta.name, patch, meta.namespace)
    except (NotFound, Conflict):
        pass
    except ApiError as error:
        if not any(cause.field == "metadata.uid" for cause in error.causes):
            raise
