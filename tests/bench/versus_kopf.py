"""The example operator beside the same operator on kopf, each on a fresh control plane.

    pip install --editable '.[bench]' && python -m tests.bench.versus_kopf

The websites exist before the operator starts. Time runs from the start of its process until each
has a status. CPU, peak memory and requests are read once its requests have ceased, and include
its start-up. Requests are counted by the API server, watches aside. Four for each website cannot
be avoided: the finalizer, two children and the status. Linux only.
"""

import argparse
import asyncio
import importlib.util
import os
import sys
import time
from pathlib import Path

import psutil
import uvloop
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from rich.table import Table

from examples.website import ConfigMap, Deployment, Website
from kubeloop import Manager
from kubeloop.envtest import ControlPlane, Process, eventually
from tests.support.processes import peak_megabytes

ROOT = Path(__file__).parents[2]
RESOURCES = {"websites", "configmaps", "deployments", "events"}


async def requests_so_far(client):
    lines = (await client.request("GET", "/metrics")).decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels["resource"] in RESOURCES and sample.labels["verb"] != "WATCH"
    )


async def requests_when_quiet(client):
    counts = [await requests_so_far(client)]
    for _ in range(300):
        await asyncio.sleep(2)
        counts.append(await requests_so_far(client))
        if counts[-1] == counts[-2]:
            return counts[-1]
    raise TimeoutError("the operator never stopped making requests")


async def measure(contender, objects):
    """Return seconds, CPU seconds, peak megabytes and requests."""
    async with ControlPlane() as cluster:
        client = cluster.client
        await cluster.install_crds(Website)
        bodies = (
            {"metadata": {"name": f"site-{n}"}, "spec": {"host": f"{n}.example", "html": "Hello"}}
            for n in range(objects)
        )
        await asyncio.gather(*(client.create(Website, body) for body in bodies))
        observer = Manager(client)
        done = observer.cache(Website).index(lambda site: [bool(site.status.conditions)])
        command = [sys.executable, "-m", "tests.bench.versus_kopf_operators", contender]
        environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
        log = cluster.folder / "operator.log"
        async with observer.running():
            before, start = await requests_so_far(client), time.monotonic()
            async with Process.start(command, log=log, env=environment, cwd=ROOT) as operator:
                await eventually(lambda: not done.get(False) or not operator.running, 1200)
                seconds = time.monotonic() - start
                assert operator.running, log.read_text()[-2000:]
                requests = await requests_when_quiet(client) - before
                cpu = sum(psutil.Process(operator.pid).cpu_times()[:2])
                peak = peak_megabytes(operator.pid)
        for model in (ConfigMap, Deployment):
            assert len(await client.list(model, labels={"example.com/website": None})) == objects
        return seconds, cpu, peak, requests


async def main(objects):
    headings = ("Framework", "Converged (s)", "CPU (s)", "Peak memory (MB)", "Requests")
    table = Table(*headings, title=f"{objects:,} websites, on {os.cpu_count()} cores")
    figures = {name: await measure(name, objects) for name in ("kubeloop", "kopf")}
    for name, (seconds, cpu, megabytes, requests) in figures.items():
        table.add_row(name, f"{seconds:.1f}", f"{cpu:.1f}", f"{megabytes:.0f}", f"{requests:,}")
    table.add_row("ratio", *(f"{a / b:.2f}" for a, b in zip(*figures.values(), strict=True)))
    Console(width=100).print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, default=2000, help="websites (default: 2000)")
    options = parser.parse_args()
    if not importlib.util.find_spec("kopf"):
        parser.error("kopf is missing: pip install --editable '.[bench]'")
    uvloop.run(main(options.objects))
