"""Which of the errors in a log is named as the cause."""

from itertools import chain, zip_longest
from textwrap import indent

import pytest

from tests.support.logs import (
    AGENT,
    ELASTIC,
    HEADER,
    LOST,
    closing,
    logged,
    raised,
    rank,
    steps,
    torchrun_failed,
)
from trainop.jobs.diagnosis import LogSummary, summarise_log

NAN = "ValueError: NaN in batch 17"
OTHER = "KeyError: 'label'"
CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
SPAWN = "torch.multiprocessing.spawn"
STOPPED = raised(f"{ELASTIC}.multiprocessing.api.SignalException: Process 7 got signal: 15")
TIMEOUT = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)"
WATCHDOG = (
    f"[rank1]:[E102 03:04:05.6 ProcessGroupNCCL.cpp:616] {TIMEOUT}\n"
    "terminate called after throwing an instance of 'c10::DistBackendError'\n"
    f"  what():  {TIMEOUT}\n" + "frame #0: c10::Error::Error() + 0x96\n" * 150
)
ABORT = "terminate called after throwing an instance of 'c10::Error'\n  what():  driver shut down\n"


def mixed(*texts):
    lines = zip_longest(*(each.splitlines(keepends=True) for each in texts), fillvalue="")
    return "".join(chain.from_iterable(lines))


def group(*members):
    text = "  + Exception Group " + HEADER
    text += indent(raised("ExceptionGroup: in a TaskGroup").removeprefix(HEADER), "  | ")
    for number, member in enumerate(members, 1):
        text += f"  {'+-' if number == 1 else '  '}+{'-' * 16} {number} {'-' * 16}\n"
        text += indent(member, "    | ")
    return f"{text}    +{'-' * 36}\n"


def from_dataloader(original):
    return raised("ValueError: Caught ValueError in DataLoader worker process 0.") + (
        f"Original {original}"
    )


NAMES_NAN = {
    "alone": steps(500) + raised(NAN),
    "torchrun": rank(1, raised(NAN)) + torchrun_failed(1),
    "torchrun before the process group": raised(NAN) + closing(101) + torchrun_failed(1, -15),
    "only in torchrun's table": torchrun_failed(1, recorded=logged(NAN)),
    "tee": indent(rank(1, raised(NAN)), "[default1]:") + torchrun_failed(1),
    "group set up twice": rank(1, rank(1, raised(NAN))),
    "mpirun": indent(raised(NAN), "[1,0]<stderr>:"),
    "victim first": rank(0, raised(LOST)) + rank(1, raised(NAN)) + torchrun_failed(1, 1),
    "victim last": raised(NAN) + raised(LOST) + torchrun_failed(1, 1),
    "mixed": mixed(rank(0, raised(LOST)), rank(1, raised(NAN)), steps(5)),
    "mixed with no prefix": mixed(raised(LOST), raised(NAN)),
    "mixed within a line": raised("ValueErrorValueError: : NaN in batch 17NaN in batch 17"),
    "mixed with progress": mixed(raised(NAN), "Epoch: 3\n  5%|#  | 5/100\n" * 3),
    "first of two": rank(1, raised(NAN)) + rank(0, raised(OTHER)),
    "sibling goes on": rank(1, raised(NAN)) + steps(50) + WATCHDOG,
    "logged, and a sibling lost it": logged(NAN) + rank(0, raised(LOST)) + torchrun_failed(1, 1),
    "logged, and gave up": steps(9) + logged(NAN) + "wandb: loss 0.25\n" * 200,
    "after one that was logged": logged(OTHER) + raised(NAN),
    "before one that was logged": raised(NAN) + logged(OTHER),
    "after an earlier round": (
        rank(0, raised(OTHER)) + torchrun_failed(1) + rank(0, raised(NAN)) + torchrun_failed(1)
    ),
    "cause": logged(OTHER) + CAUSE + raised(NAN),
    "context": rank(0, logged(OTHER) + CONTEXT + raised(NAN)),
    "barrier in finally": logged(NAN) + CONTEXT + raised(LOST),
    "group": group(logged(NAN), logged(OTHER)),
    "group with a victim": rank(0, group(logged(LOST), f"{NAN}\n")),
    "dataloader": rank(0, from_dataloader(logged(NAN))),
    "spawn": raised(f"{SPAWN}.ProcessRaisedException: ")
    + f"\n-- Process 1 terminated with the following error:\n{logged(NAN)}",
    "accelerate": logged(NAN) + raised("subprocess.CalledProcessError: Command returned 1."),
    "ignored at exit": raised(NAN) + "Exception ignored in: <function __del__>\n" + raised(OTHER),
    "abort at exit": raised(NAN) + ABORT,
    "told to stop": rank(0, raised(NAN)) + STOPPED,
    "colours": raised("\x1b[1;35mValueError\x1b[0m: \x1b[35mNaN in batch 17\x1b[0m"),
    "progress bar": "\r 5%|# | 5/100 [4.00it/s]" * 900 + rank(1, raised(NAN)) + "\r 5%|# |\n",
    "carriage returns": raised(NAN).replace("\n", "\r\n"),
    "rich": f"╭── {HEADER[:-2]} ──╮\n│ train.py:31 in fit  │\n│ > 31 fit() │\n╰───╯\n{NAN}\n",
    "cut in a frame": raised(NAN)[50:],
    "cut after the frames": f"^^^^\n{NAN}\n",
}


@pytest.mark.parametrize("text", NAMES_NAN.values(), ids=NAMES_NAN)
def test_the_real_exception_is_named(text):
    summary = summarise_log(text)
    assert (summary.headline, summary.signal, summary.category) == (NAN, None, "Exception")
    assert summary.traceback.splitlines()[-1] == NAN


NAMES_NOTHING = {
    "empty": "",
    "progress": steps(9000),
    "torchrun's wrapper": closing(101) + torchrun_failed(1, -15),
    "spawn's wrapper": raised(f"{SPAWN}.ProcessExitedException: process 0 exited with code 3"),
    "told to stop": closing(100) + STOPPED,
    "interrupted": raised("KeyboardInterrupt"),
    "logged, and training went on": logged(NAN) + steps(3),
    "logged, and the program went on": logged(NAN) + "copying a shard\n" * 200,
    "logged at the top of the script": raised(NAN) + steps(20),
    "a progress bar went on": logged(NAN) + "\r 5%|# | 5/100" * 20,
    "restarted by torchrun": rank(0, raised(NAN)) + torchrun_failed(-9) + steps(400),
    "ignored at exit": "Exception ignored in: <function __del__>\n" + logged(LOST),
    "ignored chain": "Exception ignored in: <x>\n" + logged(OTHER) + CONTEXT + logged(NAN),
    "a known message long ago": "CUDA out of memory, skipping\n" + steps(3),
}


@pytest.mark.parametrize("text", NAMES_NOTHING.values(), ids=NAMES_NOTHING)
def test_nothing_is_named(text):
    assert summarise_log(text) == LogSummary()


def test_torchruns_wrapper_names_nothing_wherever_it_is_cut():
    text = torchrun_failed(1, -15)
    assert {summarise_log(text[start:]) for start in range(len(text))} == {LogSummary()}


NAMES_LOST_PEER = {
    "all ranks": rank(0, raised(LOST)) + rank(1, raised(LOST)) + torchrun_failed(1, 1),
    "alone, after one that was logged": logged(OTHER) + rank(0, raised(LOST)),
    "then a thread fails": rank(0, raised(LOST)) + "Exception in thread pin:\n" + logged(OTHER),
    "then an abort": rank(0, raised(LOST)) + ABORT,
    "at the end of the data": logged("StopIteration") + CONTEXT + raised(LOST),
    "sibling had to be killed": rank(0, raised(LOST))
    + closing(101)
    + f"{AGENT}Unable to shutdown process 101 via 15, forcefully exiting via 9\n"
    + torchrun_failed(1, -9),
    "sibling crashed on being closed": raised(LOST) + closing(101) + torchrun_failed(1, -11),
}


@pytest.mark.parametrize("text", NAMES_LOST_PEER.values(), ids=NAMES_LOST_PEER)
def test_a_victim_is_known_as_one(text):
    summary = summarise_log(text)
    assert (summary.headline, summary.signal, summary.category) == (LOST, None, "LostPeer")


def test_the_nccl_watchdog_aborts_with_no_traceback():
    summary = summarise_log(steps(9) + WATCHDOG + torchrun_failed(-6))
    assert summary == LogSummary(TIMEOUT, TIMEOUT, 6, "LostPeer")


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        (closing(101) + torchrun_failed(-9, -15), 9),
        (torchrun_failed(-15), 15),
        (torchrun_failed(-15, -6), 6),
        (rank(0, raised(LOST)) + torchrun_failed(1, -11), 11),
        (rank(0, raised(LOST)) + closing(101) + torchrun_failed(1, -9), 9),
        (WATCHDOG + torchrun_failed(-6, -7), 7),
        (logged(NAN) + torchrun_failed(-9), 9),
        (raised(f"{SPAWN}.ProcessExitedException: process 1 terminated with signal SIGSEGV"), 11),
        (raised(LOST) + "process rank 1 with PID 0 on node a exited on signal 9 (Killed).", 9),
        ("[ERROR] [launch.py:325] ['python', 'train.py'] exits with return code = -9", 9),
        ("Child process with PID 7 terminated with code -11. Forcefully terminating", 11),
        ("Container rank 0 status failed cmd ['python'] code -9 log log/workerlog.0", 9),
        (raised("subprocess.CalledProcessError: Command died with <Signals.SIGKILL: 9>."), 9),
    ],
    ids=lambda value: str(value)[-20:].strip("=\n"),
)
def test_only_the_signal_is_named_when_a_worker_was_killed(text, signal):
    assert summarise_log(text) == LogSummary(signal=signal)


def test_an_uncaught_exception_goes_before_a_crash_at_exit():
    summary = summarise_log(rank(0, raised(NAN)) + torchrun_failed(-11))
    assert (summary.headline, summary.signal, summary.category) == (NAN, 11, "Exception")


def test_a_dataloader_says_how_its_worker_was_killed():
    killed = logged("RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed. ")
    exited = "RuntimeError: DataLoader worker (pid(s) 9) exited unexpectedly"
    summary = summarise_log(killed + CAUSE + raised(exited))
    assert (summary.headline, summary.signal, summary.category) == (exited, 9, "Signal")


@pytest.mark.parametrize(
    ("earlier", "link", "category"),
    [
        ("MemoryError", CAUSE, "HostOutOfMemory"),
        (LOST, CONTEXT, "LostPeer"),
        ("ModuleNotFoundError: No module named 'apex'", CAUSE, "MissingModule"),
        ("ModuleNotFoundError: No module named 'apex'", CONTEXT, "Exception"),
    ],
)
def test_an_exception_takes_the_category_of_what_led_to_it(earlier, link, category):
    summary = summarise_log(logged(earlier) + link + raised(NAN))
    assert (summary.headline, summary.category) == (NAN, category)


@pytest.mark.parametrize("exception", ["Diverged: loss=17", "queue.Empty", "socket.timeout: late"])
def test_an_exception_may_have_any_name(exception):
    assert summarise_log(raised(exception)).headline == exception


def test_a_syntax_error_has_no_header():
    text = '  File "train.py", line 1\n    def fit(:\nSyntaxError: invalid syntax'
    assert summarise_log(steps(9) + text + "\n" + torchrun_failed(1)).traceback == text
