"""The page follows real training under `run --ui`."""

import json
import signal

import yaml
from playwright.async_api import expect

from tests.support.local import output_of, pod_specs, shell_job, trainop
from tests.support.ui import ADDRESS

# Each attempt trains until the test makes a file. The first then crashes, and the second ends.
TRAIN = """
import itertools, os, pathlib, sys, time
import torch
import torch.distributed as dist

attempt = os.environ["TRAINOP_ATTEMPT"]
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in itertools.count():
    loss = (model(torch.randn(64, 8)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"attempt {attempt} rank {dist.get_rank()} step {step} <b>loss</b> {loss}", flush=True)
    is_over = torch.tensor(int(pathlib.Path(sys.argv[1], attempt).exists()))
    if is_over and (attempt, dist.get_rank()) == ("0", 1):
        raise ValueError("shard <img src=x onerror=alert(1)> is truncated")
    dist.all_reduce(is_over, dist.ReduceOp.MIN)
    if is_over:
        os._exit(0)
    time.sleep(0.2)
"""
CAUSE = "ValueError: shard <img src=x onerror=alert(1)> is truncated"


async def test_a_job_that_crashes_restarts_and_succeeds(page, tmp_path):
    job = shell_job("", restart_policy="OnFailure", failurePolicy={"restartScope": "Gang"})
    for spec in pod_specs(job):
        spec["containers"][0]["command"] = ["python", "-c", TRAIN, str(tmp_path)]
        spec["containers"][0]["resources"] = {"limits": {"amd.com/gpu": 4}}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    log, state = page.locator("#log"), page.locator("#state")

    async with trainop("run", "--ui", "--keep", tmp_path / "job.yaml") as run:
        await page.goto((await run.prints(ADDRESS))[0])
        await page.get_by_role("link", name="default/job").first.click()
        await page.evaluate("window.neverReloaded = true")
        await expect(log).to_contain_text("attempt 0 rank 1 step 10 <b>loss</b>")
        await expect(state).to_have_text("Running")
        await expect(page.locator("#accelerators td").nth(1)).to_have_text("8")

        (tmp_path / "0").touch()
        await expect(page.locator("#failure pre")).to_contain_text("Traceback (most recent call")
        await expect(page.locator("#failure pre")).to_contain_text(CAUSE)
        await expect(page.locator("#incident-1")).to_contain_text(CAUSE)
        await expect(log).to_contain_text("attempt 1 rank 0 step 10 ")
        assert await log.get_by_text("attempt 0 rank 1 step 10 ").count() == 1
        await expect(page.locator("#failure header")).to_contain_text("Recovered from rank 1")
        await expect(page.locator(".lane .training")).to_have_count(2)
        await expect(page.locator(".lane").first.locator(".incident")).to_have_text("1")

        await page.locator(".grid").get_by_title("Rank 1: Running").click()
        await expect(page.locator("#logs h2")).to_have_text("Log of rank 1")
        await expect(log).not_to_contain_text("rank 0 step")
        await expect(log).to_contain_text("attempt 1 rank 1 step 0 ")

        (tmp_path / "1").touch()
        await expect(state).to_have_text("Succeeded")
        _, held, _, time, wasted, _ = await page.locator("#accelerators td").all()
        await expect(held).to_have_text("0")
        assert await page.evaluate("window.neverReloaded")

        kubeconfig = (await run.prints(r"export KUBECONFIG=(.+)\n"))[1]
        top = ("top", "--kubeconfig", kubeconfig)
        table, as_json = await output_of(*top), json.loads(await output_of(*top, "-o", "json"))
        shown = f"{await time.inner_text()} {await wasted.inner_text()}".split()
        assert table.splitlines()[-1].split() == [
            *("default", "pytorchjob/job", "amd.com/gpu", "0", "0", *shown, "Succeeded")
        ]
        assert int(await time.get_attribute("data-seconds")) == as_json["jobs"][0]["totalSeconds"]
        assert as_json["jobs"][0]["seconds"]["training"] > 0

        await page.get_by_role("link", name="YAML").click()
        stored = yaml.safe_load(await page.locator("#yaml pre").inner_text())
        assert pod_specs(stored)[0]["containers"][0]["command"][2] == TRAIN
        await page.go_back()

        await run.prints("stays up until Ctrl-C")
        run.process.send_signal(signal.SIGINT)
        assert "Traceback" not in (await run.exits(0)).rpartition("until Ctrl-C")[2]
        await expect(page.get_by_role("alert")).to_contain_text("no longer updated")
