"""Gives the supervisor of a pod that restarts in place a report port of its own, on loopback.

On a cluster every supervisor listens on the same port of its pod's address. Here all pods share
one address, so each gets a free port, and the operator learns it from the pod's annotation.
"""

from kubeloop import Client
from trainop.jobs.model.in_place_obstacles import SUPERVISOR_VOLUME
from trainop.jobs.model.labels import REPORT_PORT
from trainop.local.addresses import LOOPBACK
from trainop.local.objects import RawPod


def is_supervised(pod: RawPod) -> bool:
    return any(volume["name"] == SUPERVISOR_VOLUME for volume in pod.spec.get("volumes", ()))


async def announce_port(client: Client, pod: RawPod, port: int) -> None:
    """Tell the operator where to dial. This must come before the pod has an address."""
    metadata = {"uid": pod.metadata.uid, "annotations": {REPORT_PORT: str(port)}}
    await client.patch(RawPod, pod.key.name, {"metadata": metadata}, pod.key.namespace)


def listening_files(port: int) -> dict[str, dict[str, str]]:
    """Return, by volume, the files that tell the supervisor where to listen.

    The port is among them because the node's cached copy of the pod may still have the old one.
    """
    return {SUPERVISOR_VOLUME: {"address": LOOPBACK, "port": str(port)}}
