"""Jobs for the local node, and our commands as a user runs them."""

import asyncio
import contextlib
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import yaml

from kubeloop.envtest import Process, eventually

SAMPLES = Path(__file__).parents[2] / "config" / "samples"
PATIENCE = 200
"""Seconds to wait for real training on a machine that is busy with other tests."""


def shell_job(script, name="job", workers=1, restart_policy="Never", **run_policy):
    """Return a PyTorchJob whose master and workers all run `script`."""
    command = ["sh", "-c", textwrap.dedent(script)]
    container = {"name": "pytorch", "image": "ignored", "command": command}
    role = {"restartPolicy": restart_policy, "template": {"spec": {"containers": [container]}}}
    roles = {"Master": {"replicas": 1, **role}}
    if workers:
        roles["Worker"] = {"replicas": workers, **role}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name},
        "spec": {"runPolicy": run_policy, "pytorchReplicaSpecs": roles},
    }


def pod_specs(job):
    return [role["template"]["spec"] for role in job["spec"]["pytorchReplicaSpecs"].values()]


def sample(name, folder, **variables):
    """Return a sample's documents, with its node folder moved and some variables set anew."""
    documents = list(yaml.safe_load_all((SAMPLES / name).read_text()))
    for spec in pod_specs(documents[-1]):
        for volume in spec["volumes"]:
            volume.get("hostPath", {})["path"] = str(folder)
        for entry in spec["containers"][0]["env"]:
            entry["value"] = variables.get(entry["name"], entry["value"])
    return documents


async def create(client, namespace, *documents):
    for document in documents:
        model = await client.discover(document["apiVersion"], document["kind"])
        await client.create(model, document, namespace)


class Command:
    """A running command, with both its output streams in `text`."""

    def __init__(self, process):
        self.process = process
        self._output = b""
        self._reading = asyncio.create_task(self._read())

    @property
    def text(self):
        return self._output.decode()

    async def prints(self, pattern):
        """Wait for output that matches, and return the match."""

        def search():
            ended = self._reading.done()
            found = re.search(pattern, self._output.decode(errors="replace"))
            if not found and ended:
                raise EOFError(f"ended without {pattern!r}:\n{self.text}")
            assert found, self.text
            return found

        return await eventually(search, PATIENCE)

    async def exits(self, code):
        """Wait for the end, check its code, and return the output."""
        await asyncio.wait([self._reading], timeout=PATIENCE)
        assert self._reading.done(), self.text
        assert await self.process.wait() == code, self.text
        return self.text

    async def _read(self):
        while chunk := await self.process.output.read(1 << 16):
            self._output += chunk


@contextlib.asynccontextmanager
async def command(*words, **options):
    async with Process.start([str(word) for word in words], **options) as process:
        started = Command(process)
        try:
            yield started
        finally:
            started._reading.cancel()
            await asyncio.wait([started._reading])


def trainop(*arguments, **options):
    return command(sys.executable, "-m", "operator", *arguments, **options)


async def output_of(*arguments, code=0, **options):
    async with trainop(*arguments, **options) as started:
        return await started.exits(code)


def by_rank(output):
    """Return each rank's lines, without their marks."""
    lines = defaultdict(list)
    for rank, line in re.findall(r"^\[rank (\d+)\] ?(.*)$", output, re.MULTILINE):
        lines[int(rank)].append(line)
    return dict(lines)


def values(lines, name):
    """Return the word after each occurrence of `name`, as in `loss 0.25`."""
    return re.findall(rf"\b{name} (\S+)", "\n".join(lines))
