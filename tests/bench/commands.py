"""How long users wait for `list` and for the web page."""

import asyncio
import subprocess
import sys
import time
from statistics import median

from tests.bench.figures import Figure
from tests.bench.floor import at_a_time
from tests.bench.rig import manifests
from tests.support import jobs
from tests.support.ui import serving
from tools.browser import chromium


async def listing(rig, scale):
    """The whole command, with the start of Python, on jobs that each have a status."""
    submitted, cluster = manifests(scale(5000), 4, suspend=True), await rig.namespace()
    async with rig.operator() as operator:
        await at_a_time(submitted, cluster.submit)
        await operator.idle()
    command = [sys.executable, "-m", "operator", "list", "-n", cluster.namespace]
    command.append(f"--kubeconfig={rig.control_plane.kubeconfig}")
    seconds = []
    for _ in range(scale.runs):
        start = time.monotonic()
        printed = await asyncio.to_thread(subprocess.check_output, command)
        seconds.append(time.monotonic() - start)
        assert printed.count(b" Suspended ") == len(submitted)
    spread = f"{min(seconds):.1f} to {max(seconds):.1f} s"
    yield Figure(f"`trainop list` of {len(submitted):,} jobs", median(seconds), "s", 3, spread)


async def overview(rig, scale):
    """From opening the printed address in a new tab until it is painted. Every job holds GPUs."""
    submitted, clusters = manifests(scale(2000), 4), [await rig.namespace() for _ in range(20)]
    held = {"nvidia.com/gpu": {"held": 4, "startingSeconds": 240, "trainingSeconds": 9000}}
    status = {
        "conditions": [{"type": "Running", "status": "True"}],
        "accelerators": {"resources": held, "activity": "Training", "since": jobs.stamp()},
    }

    async def store(number):
        cluster = clusters[number % len(clusters)]
        name = (await cluster.submit(submitted[number]))["metadata"]["name"]
        await cluster.call("PATCH", f"{cluster.jobs}/{name}/status", {"status": status})

    await at_a_time(range(len(submitted)), store)
    seconds = []
    async with serving(rig.control_plane.kubeconfig) as ui, chromium() as browser:
        for _ in range(scale.runs):
            page = await browser.new_page()
            start = time.monotonic()
            await page.goto(ui.address)
            await page.evaluate("new Promise((r) => requestAnimationFrame(() => setTimeout(r)))")
            seconds.append(time.monotonic() - start)
            assert await page.locator("#jobs h2").inner_text() == f"{len(submitted)} jobs"
            await page.close()
    name = f"The overview of `trainop ui` with {len(submitted):,} jobs, in Chromium"
    yield Figure(
        name, max(seconds), "s", 1, f"the slowest of {len(seconds)}; median {median(seconds):.2f} s"
    )
