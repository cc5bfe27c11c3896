"""Make docs/describe.svg: fail a real training job, and draw what `describe` prints for it.

python -m tools.draw_describe
"""

import asyncio
import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from kubeloop.envtest import Process
from trainop.jobs import resolve_job
from trainop.kinds import select_kinds
from trainop.local import LocalCluster
from trainop.views.tracker import Tracker

PICTURE = Path(__file__).parents[1] / "docs" / "describe.svg"
WIDTH, HEIGHT = 100, 28

TRAIN = """\
import torch
import torch.distributed as dist

def load_batch(rank, step):
    if (rank, step) == (2, 30):
        raise ValueError(f"shard-{rank:05}.tar is truncated at record {step * 64}")
    return torch.randn(64, 8)

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    batch = load_batch(dist.get_rank(), step)
    loss = (model(batch) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

# Rich's own template loads a font from the web, which a README may not do.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def failing_job() -> dict[str, Any]:
    # `python train.py` would put this machine's path to the file into the traceback.
    start = "exec(compile(open('train.py').read(), 'train.py', 'exec'))"
    container = {
        "name": "pytorch",
        "image": "pytorch/pytorch",
        "command": ["python", "-c", start],
        "env": [{"name": "TORCH_CPP_LOG_LEVEL", "value": "ERROR"}],
    }
    template = {"spec": {"containers": [container]}}
    return {
        "metadata": {"name": "vision"},
        "spec": {
            "runPolicy": {"backoffLimit": 1, "failurePolicy": {"restartScope": "Gang"}},
            "pytorchReplicaSpecs": {
                "Master": {"replicas": 1, "template": template},
                "Worker": {"replicas": 3, "template": template},
            },
        },
    }


async def describe_failure() -> str:
    [kind] = select_kinds(["PyTorchJob"])
    async with LocalCluster.start([kind]) as cluster:
        job = resolve_job(kind, await cluster.client.create(kind.model, failing_job()))
        async with Tracker.watch(cluster.client, job) as tracker:
            await tracker.wait_until_finished(30)
        size = {"COLUMNS": str(WIDTH), "LINES": str(HEIGHT)}
        terminal = {"FORCE_COLOR": "1", "TERM": "xterm", **size}
        command = [sys.executable, "-m", "trainop", "describe", job.name]
        env = {"KUBECONFIG": str(cluster.kubeconfig), **terminal}
        async with Process.start(command, env=env) as describe:
            return (await describe.output.read()).decode()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("train.py").write_text(TRAIN)
        output = Text.from_ansi(asyncio.run(describe_failure()).rstrip())
    if "ValueError" not in output or f'File "{os.sep}' in output:
        sys.exit(f"not the failure that was planned:\n{output.plain}")
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text("$ kubectl trainop describe vision\n", "bold"), output, sep="")
    PICTURE.write_text(console.export_svg(title="", code_format=TEMPLATE, unique_id="describe"))
    print(output.plain)


if __name__ == "__main__":
    main()
