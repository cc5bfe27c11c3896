"""Make the pictures of the web page in docs, from jobs that really run on the local node.

python -m tools.screenshot_ui [FOLDER]
"""

import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Any

from kubeloop import AlreadyExists
from kubeloop.envtest import eventually
from tools.browser import chromium
from trainop import ui
from trainop.cli.run import Namespace
from trainop.kinds import all_kinds
from trainop.local import LocalCluster
from trainop_api import PyTorchJob

DOCS = Path(__file__).parents[1] / "docs"

TRAIN = """\
import os, time
import torch
import torch.distributed as dist

def load_batch(rank, step):
    time.sleep(0.5)
    if (os.environ["TRAINOP_ATTEMPT"], rank, step) == ("0", 2, 50):
        raise ValueError(f"shard-{rank:05}.tar is truncated at record {step * 64}")
    return torch.randn(64, 8)

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
for step in range(1000):
    loss = (model(load_batch(dist.get_rank(), step)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step} loss {loss.item():.4f}", flush=True)
"""
# `python train.py` would put this machine's path to the file into the traceback.
START = ["python", "-c", "exec(compile(open('train.py').read(), 'train.py', 'exec'))"]
SLEEP = ["sleep", "600"]


def job(
    key: str, command: list[str], workers: int, gpus: int, policy: Any = None, **of_workers: Any
) -> dict[str, Any]:
    container = {
        "name": "pytorch",
        "image": "pytorch/pytorch",
        "command": command,
        "env": [{"name": "TORCH_CPP_LOG_LEVEL", "value": "ERROR"}],
        "resources": {"limits": {"nvidia.com/gpu": gpus}},
    }
    spec = {"containers": [container]}
    roles = {
        "Master": {"replicas": 1, "template": {"spec": spec}},
        "Worker": {"replicas": workers, "template": {"spec": spec | of_workers}},
    }
    return {
        "metadata": dict(zip(("namespace", "name"), key.split("/"), strict=True)),
        "spec": {"runPolicy": policy or {}, "pytorchReplicaSpecs": roles},
    }


JOBS = [
    job("vision/detector", START, 3, 8, {"failurePolicy": {"restartScope": "Gang"}}),
    job("vision/ablation", ["python", "-c", "import timm_ablations"], 1, 4),
    job("speech/encoder", SLEEP, 3, 8, schedulingGates=[{"name": "example.com/quota"}]),
    job("speech/vocoder", ["sleep", "20"], 1, 2),
    job("language/pretrain", SLEEP, 7, 8),
    job("language/finetune", SLEEP, 1, 8, {"suspend": True}),
]


async def photograph(folder: Path) -> None:
    async with LocalCluster.start() as cluster, ui.serve(cluster.client, all_kinds()) as address:
        for each in JOBS:
            with contextlib.suppress(AlreadyExists):
                name = each["metadata"]["namespace"]
                await cluster.client.create(Namespace, {"metadata": {"name": name}})
            await cluster.client.create(PyTorchJob, each)

        async def has_recovered() -> bool:
            history = (await cluster.client.get(PyTorchJob, "detector", "vision")).status.history
            return bool(history and history[-1].recovered_at)

        await eventually(has_recovered, timeout=180)
        async with chromium() as browser:
            page = await browser.new_page(viewport={"width": 1280, "height": 800})
            await page.goto(address)
            await page.get_by_role("link", name="vision/detector").click()
            await page.locator("#log").get_by_text("step 20 ").first.wait_for(timeout=120_000)
            await page.emulate_media(color_scheme="dark")
            logs = await page.locator("#logs").bounding_box()
            height = logs["y"] + logs["height"] + 16 if logs else 800
            clip: Any = {"x": 0, "y": 0, "width": 1280, "height": height}
            await page.screenshot(path=folder / "ui-job.png", full_page=True, clip=clip)
            await page.emulate_media(color_scheme="light")
            await page.goto(address)
            await page.screenshot(path=folder / "ui-overview.png", full_page=True)


def main() -> None:
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else DOCS
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("train.py").write_text(TRAIN)
        asyncio.run(photograph(folder))


if __name__ == "__main__":
    main()
