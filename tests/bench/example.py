"""The example operator beside the same on controller-runtime and on kopf.

Each run has a fresh control plane.
The websites exist before the operator starts. Time runs from the start of its process until each
has a status. CPU, peak memory and requests are read once its requests have ceased, and include
its start-up. Requests are counted by the API server, watches aside. Four for each website cannot
be avoided: the finalizer, two children and the status. Linux only.
"""

import asyncio
import importlib.util
import os
import shlex
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from prometheus_client.parser import text_string_to_metric_families

from examples.website import ConfigMap, Deployment, Website
from kubeloop import Manager
from kubeloop.envtest import ControlPlane, Process, eventually
from tests.bench.figures import Figure, race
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
        await asyncio.sleep(1)
        counts.append(await requests_so_far(client))
        if counts[-1] == counts[-2]:
            return counts[-1]
    raise TimeoutError("the operator never stopped making requests")


async def measure(command, objects):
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


async def beside_peers(rig, scale):
    objects, python = scale(2000), [sys.executable, "-m", "tests.bench.example_operators"]
    contenders = {"kubeloop": partial(measure, [*python, "kubeloop"], objects)}
    if rig.example_peer:
        contenders["controller-runtime"] = partial(measure, shlex.split(rig.example_peer), objects)
    runs = await race((scale.runs + 1) // 2, **contenders)
    if importlib.util.find_spec("kopf"):
        runs["kopf"] = [await measure([*python, "kopf"], objects)]
    medians = {who: [*map(median, zip(*each, strict=True))] for who, each in runs.items()}
    measures = (("time", "s"), ("CPU", "s"), ("peak memory", "MB"), ("requests", ""))
    for at, (what, unit) in enumerate(measures):
        name = f"The example operator, {objects:,} objects: {what}"
        values = {who: each[at] for who, each in medians.items()}
        digits = int(unit == "s")
        remark = ", ".join(f"{who} {n:,.{digits}f} {unit}".strip() for who, n in values.items())
        if unit and (theirs := values.get("controller-runtime")):
            share, is_cpu = values["kubeloop"] / theirs, what == "CPU"
            yield Figure(name, share, "x controller-runtime", 1, remark, headline=is_cpu)
        else:
            yield Figure(name, values["kubeloop"], unit, None, remark)
