"""Records what the installed release offers and stores, for the tests of later releases.

python -m tests.integration.released.record 0.2.0
"""

import asyncio
import sys

from kubeloop.envtest import ControlPlane
from tests.integration.released import records
from tests.integration.released.command_line import describe_commands, describe_json_keys
from tests.integration.released.endpoints import describe_endpoints
from tests.integration.released.operators import KINDS, operator_for_all_kinds, wait_idle
from tests.integration.released.python_api import describe_exports
from tests.integration.released.scenarios import all_scenarios
from tests.integration.released.stored_jobs import NAMESPACE, prepare
from trainop.crds import definition


async def record_cluster(release):
    async with ControlPlane() as control_plane:
        await control_plane.install_crds(*map(definition, KINDS))
        await prepare(control_plane)
        endpoints = await describe_endpoints(control_plane, "default")
        records.write(release, "endpoints", endpoints)
        async with operator_for_all_kinds(control_plane, NAMESPACE) as operator:
            runs = await asyncio.gather(*all_scenarios(control_plane.client))
            await wait_idle(operator)
            for run in runs:
                records.write(release, f"jobs/{run.name}", await run.export())
        records.write(release, "describe-json", await describe_json_keys(control_plane))


def main(release):
    if release in records.RELEASES:
        sys.exit(f"{release} is recorded already")
    asyncio.run(record_cluster(release))
    records.write(release, "commands", describe_commands())
    records.write(release, "python-api", describe_exports())


if __name__ == "__main__":
    main(*sys.argv[1:])
