"""The GenericJob sample, whose pods find each other by the documented variables alone."""

import yaml

from kubeloop.envtest import eventually
from tests.support.local import PATIENCE, SAMPLES
from trainop_api import GenericJob


async def test_a_server_hears_from_both_its_clients(cluster, client, namespace):
    sample = yaml.safe_load((SAMPLES / "generic-roles.yaml").read_text())
    await client.create(GenericJob, sample, namespace)

    async def ending():
        return (await client.get(GenericJob, "roles", namespace)).status.ending

    assert (await eventually(ending, PATIENCE)).type == "Succeeded"
    log = b"".join([chunk async for chunk in client.logs("roles-server-0", namespace)])
    assert log == b"2 clients sent 21 in all\n"
