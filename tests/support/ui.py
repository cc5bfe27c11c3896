"""`trainop ui` as a process, and users with few permissions."""

import contextlib

from tests.support.local import trainop
from tests.support.operator import HOME, service_account

ADDRESS = r"http://127\.0\.0\.1:\d+/\?token=[\w-]+(?=\n)"


@contextlib.asynccontextmanager
async def serving(kubeconfig, *flags):
    """Yield the command, with the address that it printed as its `address`."""
    async with trainop("ui", "--kubeconfig", kubeconfig, *flags) as command:
        command.address = (await command.prints(ADDRESS))[0]
        yield command
        assert "Traceback" not in command.text, command.text


async def kubeconfig_of_viewer(control_plane, namespace, *resources):
    """Return the kubeconfig of a user who may read only these resources, in one namespace."""
    verbs = ["get", "list", "watch"]
    rule = {"apiGroups": ["kubeflow.org", ""], "resources": list(resources), "verbs": verbs}
    role = {"kind": "Role", "metadata": {"name": "viewer", "namespace": namespace}, "rules": [rule]}
    account = await service_account(control_plane, [role])
    token = await control_plane.service_account_token(account, HOME)
    return control_plane.write_kubeconfig(user={"token": token}, namespace=namespace)
