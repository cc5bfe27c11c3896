"""What the supervisor does through its sitecustomize: stacks and preloading."""

import re
import sys

from kubeloop.envtest import eventually, reserved_port
from tests.support.processes import survivors
from tests.support.supervisor import python

HOLDS_THE_GIL = """
import ctypes
def stuck():
    print("running"); ctypes.PyDLL(None).sleep(600)
while True: stuck()
"""


def module(folder, name, text):
    (folder / f"{name}.py").write_text(text)
    return {"PYTHONPATH": str(folder)}


class TestStacks:
    async def test_they_name_the_line_even_while_it_holds_the_gil(self, pod):
        await pod.start(python(HOLDS_THE_GIL), env={"RANK": "3"}, hook=True)
        await pod.prints("running")
        [child] = pod.descendants()
        pod.order(stacks=True)
        await pod.reports_that(state="running", printedStacks=True)
        await pod.prints("end of stacks")
        _, header, _, frame, *_ = pod.stderr.decode().splitlines()
        assert header == f"[trainop] stack of process {child.pid} (rank 3), attempt 0"
        assert frame == '  File "<string>", line 4 in stuck'

    async def test_a_process_that_is_not_python_gets_no_signal(self, pod):
        await pod.start(["sh", "-c", "echo running; exec sleep 600"], hook=True)
        await pod.prints("running")
        pod.order(stacks=True)
        await pod.reports_that(state="running", printedStacks=True)
        await pod.prints("no Python stack could be printed: no process has loaded")
        assert [each.name() for each in pod.descendants()] == ["sleep"]

    async def test_torchruns_workers_are_named_by_rank_and_none_is_left(self, pod, tmp_path):
        (tmp_path / "train.py").write_text(
            f"import signal; signal.signal(15, signal.SIG_IGN)\n{HOLDS_THE_GIL}"
        )
        with reserved_port() as port:
            options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
            command = ["-m", "torch.distributed.run", *options, str(tmp_path / "train.py")]
            await pod.start([sys.executable, *command], env={"RANK": "0"}, hook=True)
            await pod.prints("running", times=2)
        processes = pod.descendants()
        pod.order(state="stop", stacks=True, graceSeconds=0.5)
        await pod.reports_that(state="stopped", printedStacks=True)
        await pod.prints("was stopped")
        assert (len(processes), survivors(processes)) == (3, [])
        stacks = re.findall(r"process \d+(.*), attempt 0\n.*\n.* in (\w+)", pod.stderr.decode())
        assert stacks[:2] == [(" (rank 0)", "stuck"), (" (rank 1)", "stuck")]
        assert [rank for rank, _ in stacks[2:]] == [""]

    async def test_the_images_own_sitecustomize_still_runs(self, pod, tmp_path):
        env = module(tmp_path, "sitecustomize", "print('theirs')")
        script = "import sitecustomize; print(sitecustomize.__file__)"
        await pod.start(python(script), env=env, hook=True)
        await pod.exit_code()
        assert pod.stdout.decode().splitlines() == ["theirs", str(tmp_path / "sitecustomize.py")]


class TestPreloading:
    SCRIPT = (
        "import os, sys, time; print('running', os.environ['TRAINOP_ATTEMPT'], 'heavy' in"
        " sys.modules, os.environ.get('MASTER_ADDR'), 'TRAINOP_PRELOAD' in os.environ)\n"
        "time.sleep(600)"
    )

    async def test_the_next_attempt_has_done_its_imports_and_nothing_else(self, pod, tmp_path):
        env = module(tmp_path, "heavy", "print('imported')")
        await pod.start(python(self.SCRIPT), env=env, hook=True, preload=["missing", "heavy"])
        await pod.prints("imported")
        await pod.prints("cannot preload missing: ModuleNotFoundError")
        pod.order(state="stop")
        await pod.reports_that(state="stopped")
        [standby] = pod.descendants()
        assert pod.stdout.count(b"running") == 1

        pod.order(attempt=1, state="run", env={"MASTER_ADDR": "10.0.0.7"})
        await pod.prints("running 1 True 10.0.0.7 False")
        await pod.prints("imported", times=2)
        processes = pod.descendants()
        assert standby in processes
        pod.process.terminate()
        assert (await pod.exit_code(), survivors(processes)) == (143, [])

    async def test_a_standby_that_dies_costs_only_its_head_start(self, pod, tmp_path):
        env = module(tmp_path, "heavy", "print('imported'); raise SystemExit")
        await pod.start(python(self.SCRIPT), env=env, hook=True, preload=["heavy"])
        await pod.prints("imported")
        await eventually(lambda: len(pod.descendants()) == 1)
        await pod.reports_that(attempt=0, state="running")
        pod.order(attempt=1)
        await pod.prints("running 1 False")
        assert pod.stdout.count(b"running 0") == 1

    async def test_a_python_that_skips_the_hook_is_not_started_twice(self, pod):
        await pod.start([sys.executable, "-Iuc", self.SCRIPT], hook=True, preload=["json"])
        await pod.prints("running 0")
        seen = len(pod.reports)
        await eventually(lambda: len(pod.reports) > seen + 1)
        assert len(pod.descendants()) == 1
