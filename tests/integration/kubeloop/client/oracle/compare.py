"""Gives each case to kubectl and to kubeloop, and prints what the servers saw as JSON.

    python -m tests.integration.kubeloop.client.oracle.compare KUBECTL FOLDER [--isolated]

It is a process of its own because it changes its environment and its working directory.
`--isolated` is for when it has a network namespace, and an /etc/hosts, of its own.
"""

import asyncio
import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

import uvloop

from kubeloop import Client, KubeError
from tests.integration.kubeloop.client.oracle.cases import CASES
from tests.integration.kubeloop.client.oracle.servers import SERVICE_IP, Servers
from tests.isolated import IFF_UP, SIOCSIFFLAGS
from tests.support.widgets import ConfigMap, named

SIOCSIFADDR = 0x8916


def set_up_loopback():
    address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(SERVICE_IP))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        fcntl.ioctl(any_socket, SIOCSIFADDR, address)


def arrange(case, folder, values):
    """Write the case's files, and give this process the case's environment and nothing else."""
    values = values | {"folder": str(folder)}

    def fill(text):
        return re.sub(r"<([a-z-]+)>", lambda match: values[match[1]], text)

    for name, content in case.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = fill(content if isinstance(content, str) else case.dump(content))
        (folder / name).write_text(text, case.encoding, newline=case.newline)
        (folder / name).chmod(0o700)
    for name, target in case.links.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    os.chdir(folder)
    os.environ.clear()
    # No case leaves kubectl without a server. If one did, this keeps it from its default address.
    base = {"KUBERNETES_MASTER": "https://<fallback>", "HOME": "<folder>/home", "PATH": os.defpath}
    for name, value in (base | {"KUBECONFIG": "config"} | case.env).items():
        if value is not None:
            os.environ[name] = fill(value)


async def with_kubectl(kubectl, case):
    flags = [f"--kubeconfig={case.kubeconfig}"] if case.kubeconfig else []
    flags += [f"--context={case.context}"] if case.context else []
    command = [kubectl, "create", "configmap", "probe", "--validate=false", *flags]
    done = await asyncio.to_thread(
        subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
    )
    return done.stderr.decode(errors="replace") if done.returncode else None


async def with_kubeloop(_, case):
    try:
        async with Client.connect(case.kubeconfig, case.context) as client:
            await client.create(ConfigMap, named("probe"))
    except KubeError as error:
        return str(error)
    return None


async def main(kubectl, root, isolated):
    results = {}
    async with Servers(root, isolated) as servers:
        for number, (name, case) in enumerate(CASES.items()):
            if case.needs_namespace and not isolated:
                continue
            folder, results[name] = root / str(number), {}
            for side, run in {"kubectl": with_kubectl, "kubeloop": with_kubeloop}.items():
                arrange(case, folder, servers.values)
                servers.seen.clear()
                error = await run(kubectl, case)
                if (call := folder / "plugin-call").exists():
                    request, *given = call.read_text().splitlines()
                    servers.seen |= {"plugin_request": json.loads(request), "plugin_saw": given}
                    call.unlink()
                seen = json.dumps(servers.seen)
                for token in ("valid-jwt", "refreshed-jwt"):
                    seen = seen.replace(servers.values[token], token)
                results[name][side] = {"seen": json.loads(seen), "error": error}
    print(json.dumps(results))


if __name__ == "__main__":
    if isolated := "--isolated" in sys.argv:
        set_up_loopback()
    uvloop.run(main(sys.argv[1], Path(sys.argv[2]), isolated))
