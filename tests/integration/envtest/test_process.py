import asyncio
import signal
import sys

import psutil
import pytest

from kubeloop.envtest import Process, eventually
from tests.support.processes import survivors

LEAVES_A_DAEMON = """
import subprocess, sys, time
print(subprocess.Popen(["sleep", "300"], start_new_session=True).pid, flush=True)
time.sleep(300)
"""


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
async def test_the_exit_code_is_as_a_shell_gives_it(script, code):
    async with Process.start(["sh", "-c", script]) as process:
        assert await process.wait() == code
        assert not process.running


async def test_a_missing_program_is_an_error_that_names_it():
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        async with Process.start(["no-such-program"]):
            pass


@pytest.mark.parametrize(("trap", "grace", "code"), [("exit 3", 60, 3), ("", 0.1, 137)])
async def test_stopping_asks_first_and_then_kills(trap, grace, code):
    script = f"trap '{trap}' TERM; echo ready; while true; do sleep 0.05; done"
    async with Process.start(["sh", "-c", script]) as process:
        await process.output.readline()
        assert await process.stop(grace) == code


async def test_a_descendant_in_another_session_ends_with_the_command():
    async with Process.start([sys.executable, "-c", LEAVES_A_DAEMON]) as process:
        daemon = psutil.Process(int(await process.output.readline()))
        process.send_signal(signal.SIGKILL)
        await process.wait()
        assert not survivors([daemon])


async def test_unread_output_does_not_hold_up_the_end():
    async with Process.start(["yes"]) as process:
        command = psutil.Process(process.pid)
        await process.output.readline()
    assert not survivors([command])


async def test_nothing_outlives_a_parent_that_is_killed(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    script = f"""
import asyncio, sys
from kubeloop.envtest import Process
async def main():
    command = [sys.executable, "-c", {LEAVES_A_DAEMON!r}]
    async with Process.start(command, scratch={str(scratch)!r}) as process:
        print(await process.output.readline(), flush=True)
        await process.wait()
asyncio.run(main())
"""
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, stdout=asyncio.subprocess.PIPE
    )
    await parent.stdout.readline()
    family = psutil.Process(parent.pid).children(recursive=True)
    assert len(family) == 3

    parent.kill()
    await parent.wait()

    await eventually(lambda: not survivors(family))
    assert not scratch.exists()
