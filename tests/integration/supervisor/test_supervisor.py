"""The supervisor with real processes: orders, exits, signals, output and the report port."""

import asyncio
import contextlib
import shutil
import signal
import socket
import sys

import psutil
import pytest

from kubeloop.envtest import eventually
from tests.support.conda import find_oldest_python
from tests.support.processes import peak_megabytes, survivors
from tests.support.supervisor import UID, python

WAIT = ["sh", "-c", "echo running $TRAINOP_ATTEMPT $MASTER_ADDR; exec sleep 600"]
STUBBORN = python(
    "import signal, time; signal.signal(15, lambda *_: print('refused')); print('running')\n"
    "time.sleep(600)"
)


def exits(code):
    return ["sh", "-c", f"echo running $TRAINOP_ATTEMPT; exit {code}"]


class TestOrders:
    async def test_each_attempt_runs_once_with_its_number_and_variables(self, pod):
        await pod.start(WAIT, env={"MASTER_ADDR": "master"})
        await pod.prints("running 0 master")
        pod.order(state="stop")
        report = await pod.reports_that(attempt=0, state="stopped")
        assert (report["uid"], report["version"], report["exitCode"]) == (UID, 1, None)

        pod.order(state="run", hold=True, text="again")
        pod.order(attempt=1, env={"MASTER_ADDR": "10.0.0.7"})
        await pod.prints("running 1 10.0.0.7")
        assert pod.stdout.count(b"running") == 2
        assert pod.stderr.decode().splitlines() == [
            "[trainop] attempt 0 starts",
            "[trainop] attempt 0 was stopped",
            "[trainop] attempt 1 starts",
        ]

    async def test_a_later_attempt_waits_until_the_running_one_is_gone(self, pod):
        await pod.start(STUBBORN)
        await pod.prints("running")
        [first] = pod.descendants()
        pod.order(attempt=3, graceSeconds=0.5)
        await pod.prints("running", times=2)
        assert pod.stdout.split() == [b"running", b"refused", b"running"]
        assert not survivors([first])

    async def test_an_attempt_that_was_ordered_to_stop_never_runs(self, pod):
        await pod.start(WAIT, attempt=4, state="stop")
        await pod.reports_that(attempt=4, state="stopped")
        pod.order(state="run")
        seen = len(pod.reports)
        await eventually(lambda: len(pod.reports) > seen + 1)
        pod.order(attempt=5)
        await pod.prints("running 5")
        assert pod.stdout == b"running 5\n"

    @pytest.mark.parametrize(
        "text", ["{", "[]", '{"version": 2, "attempt": 9, "state": "stop"}', '{"version": 1}']
    )
    async def test_an_order_that_cannot_be_read_changes_nothing(self, pod, text):
        await pod.start(WAIT)
        await pod.prints("running 0")
        [child] = pod.descendants()
        pod.write_order(text)
        await pod.prints("ignoring an order that cannot be read")
        assert survivors([child])

    async def test_an_earlier_attempts_order_is_ignored(self, pod):
        await pod.start(WAIT, attempt=2)
        await pod.reports_that(attempt=2, state="running")
        pod.order(attempt=1, state="stop", hold=False)
        seen = len(pod.reports)
        await eventually(lambda: len(pod.reports) > seen + 1)
        await pod.reports_that(attempt=2, state="running", hold=True)


class TestExits:
    @pytest.mark.parametrize("hold", [True, False])
    async def test_success_ends_the_container(self, pod, hold):
        await pod.start(exits(0), hold=hold)
        assert await pod.exit_code() == 0

    @pytest.mark.parametrize(("end", "code"), [("exit 42", 42), ("kill -9 $$", 137)])
    async def test_a_failure_is_held_until_it_is_released(self, pod, end, code):
        await pod.start(["sh", "-c", end])
        report = await pod.reports_that(state="stopped", exitCode=code, reason="Error")
        assert report["exitedSecondsAgo"] >= 0
        pod.order(hold=False)
        assert await pod.exit_code() == code

    async def test_without_a_hold_a_failure_ends_the_container(self, pod):
        await pod.start(exits(3), hold=False)
        assert await pod.exit_code() == 3

    async def test_a_command_that_is_stopped_has_not_succeeded(self, pod):
        await pod.start(["sh", "-c", "trap 'exit 0' TERM; echo running; sleep 600 & wait"])
        await pod.prints("running")
        pod.order(state="stop")
        await pod.reports_that(state="stopped", exitCode=None)
        pod.order(hold=False)
        assert await pod.exit_code() == 143

    async def test_a_command_that_does_not_exist(self, pod):
        await pod.start(["no-such-program"])
        await pod.reports_that(state="stopped", exitCode=128, reason="StartError")
        await pod.prints("cannot start the command: [Errno 2] No such file or directory: 'no-such")

    async def test_nothing_outlives_an_attempt_not_even_in_another_session(self, pod, tmp_path):
        script = (
            f"(setsid sleep 600 &); echo running; until [ -e {tmp_path}/go ]; do :; done; false"
        )
        await pod.start(["sh", "-c", script])
        await eventually(lambda: "sleep" in [each.name() for each in pod.descendants()])
        processes = pod.descendants()
        (tmp_path / "go").touch()
        await pod.reports_that(state="stopped", exitCode=1)
        assert (survivors(processes), pod.descendants()) == ([], [])

    async def test_orphans_are_reaped_while_the_command_runs(self, pod):
        await pod.start(["sh", "-c", "(true &); (true &); echo running; exec sleep 600"])
        await pod.prints("running")
        await eventually(lambda: len(pod.descendants()) == 1)
        await pod.reports_that(state="running")


class TestSignals:
    async def test_a_deleted_pods_command_gets_sigterm_and_gives_the_exit_code(self, pod):
        await pod.start(["sh", "-c", "trap 'exit 7' TERM; echo running; sleep 600 & wait"])
        await pod.prints("running")
        pod.process.terminate()
        assert await pod.exit_code() == 7
        assert all(each["exitCode"] is None and each["state"] != "stopped" for each in pod.reports)

    @pytest.mark.parametrize("how", ["order", "signal"])
    async def test_a_script_under_a_shell_can_save_its_work(self, pod, how):
        script = (
            "import signal, sys, time; signal.signal(15, lambda *_: sys.exit('saved'))\n"
            "print('running'); time.sleep(600)"
        )
        await pod.start(["sh", "-c", '"$@"; true', "sh", *python(script)])
        await pod.prints("running")
        pod.order(state="stop") if how == "order" else pod.process.terminate()
        await pod.prints("saved")

    async def test_other_signals_are_passed_on(self, pod):
        script = "trap 'echo got it' USR1; echo running; while :; do sleep 600 & wait; done"
        await pod.start(["sh", "-c", script])
        await pod.prints("running")
        pod.process.send_signal(signal.SIGUSR1)
        await pod.prints("got it")
        await pod.reports_that(state="running")

    async def test_a_waiting_supervisor_ends_at_once_with_its_commands_code(self, pod):
        await pod.start(exits(9))
        await pod.reports_that(state="stopped")
        pod.process.terminate()
        assert await pod.exit_code() == 9

    async def test_the_command_starts_with_no_signal_ignored(self, pod):
        await pod.start(["grep", "SigIgn", "/proc/self/status"])
        await pod.exit_code()
        assert not int(pod.stdout.split()[1], 16) & (1 << signal.SIGPIPE - 1)


class TestOutput:
    async def test_it_is_relayed_unchanged(self, pod):
        data = "bytes(range(256)) * 9000"
        script = f"import sys; sys.stdout.buffer.write({data}); sys.stderr.write('50%\\r')"
        await pod.start([sys.executable, "-c", script])
        assert await pod.exit_code() == 0
        assert pod.stdout == bytes(range(256)) * 9000
        assert pod.stderr.endswith(b"50%\r\n[trainop] attempt 0 exited with code 0\n")

    async def test_arguments_and_variables_arrive_as_they_were_given(self, pod):
        words = ["a b", "$HOME", "'", "", "*", "é"]
        script = "import os, sys; print(ascii([sys.argv[1:], os.environ['X']]))"
        await pod.start([*python(script), *words], env={"X": "1\n=2", "LANG": "C.UTF-8"})
        await pod.exit_code()
        assert pod.stdout.decode().strip() == ascii([words, "1\n=2"])

    async def test_python_adds_no_variable_of_its_own(self, pod):
        await pod.start(["env"])
        await pod.exit_code()
        names = {line.partition("=")[0] for line in pod.stdout.decode().splitlines()}
        assert names - {"PWD", "SHLVL", "_"} == {"PATH", "TRAINOP_ATTEMPT"}

    async def test_only_the_given_text_is_progress_even_if_it_comes_in_pieces(self, pod, tmp_path):
        script = (
            f"printf 'hi lo'; until [ -e {tmp_path}/go ]; do :; done; printf 'ss 1\\r'; sleep 600"
        )
        await pod.start(["sh", "-c", script], text="loss ")
        await pod.prints("hi lo")
        await pod.reports_that(state="running", quietSeconds=None, firstProgressSecondsAgo=None)
        (tmp_path / "go").touch()
        await eventually(lambda: pod.reports[-1]["quietSeconds"] is not None)
        assert "loss" not in str(pod.reports)

        pod.order(text="step")
        await pod.reports_that(quietSeconds=None)


class TestTheReportPort:
    async def test_strangers_can_neither_give_orders_nor_keep_the_operator_out(self, pod):
        await pod.start(WAIT)
        await pod.reports_that(state="running")
        with contextlib.ExitStack() as stack:
            for _ in range(40):
                reader, writer = await asyncio.open_connection("127.0.0.1", pod.port)
                stack.callback(writer.close)
                writer.write(b'{"version": 1, "attempt": 5, "state": "stop"}\n')
                assert b'"running"' in await reader.readline()
            assert psutil.Process(pod.process.pid).num_fds() < 32
            pod.order(attempt=1)
            await pod.reports_that(attempt=1, state="running")

    async def test_if_it_is_taken_the_command_runs_by_itself(self, pod):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            (pod.folder / "port").write_text(str(taken.getsockname()[1]))
            await pod.start(exits(5))
            assert await pod.exit_code() == 5
        assert b"running the command without a supervisor: OSError" in pod.stderr


class TestTheImage:
    async def test_without_python_the_command_runs_by_itself(self, pod, tmp_path):
        (tmp_path / "sh").symlink_to(shutil.which("sh"))
        await pod.start(exits(5), env={"PATH": str(tmp_path)})
        assert (await pod.exit_code(), pod.stdout, pod.stderr) == (5, b"running\n", b"")

    async def test_python_3_8_is_enough(self, pod):
        oldest = await find_oldest_python()
        script = "import time\ndef train(): print('running', flush=True); time.sleep(600)\ntrain()"
        await pod.start([str(oldest), "-c", script], hook=True, preload=["decimal"])
        await pod.prints("running")
        assert psutil.Process(pod.process.pid).exe() == str(oldest.resolve())
        await eventually(lambda: len(pod.descendants()) == 2)
        pod.order(attempt=1, stacks=True)
        await pod.prints("running", times=2)
        assert b"line 2 in train" in pod.stderr

    async def test_a_supervisor_takes_no_more_memory_than_the_manual_says(self, pod):
        await pod.start(["sh", "-c", "head -c 3000000 /dev/zero; exit 1"])
        await pod.reports_that(state="stopped")
        pod.order(attempt=1)
        await pod.reports_that(attempt=1, state="stopped")
        assert peak_megabytes(pod.process.pid) < (15 if sys.version_info < (3, 12) else 17)
