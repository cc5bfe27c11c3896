"""Builds the logs of failed containers, in the forms that Python and torchrun print."""

from textwrap import indent

HEADER = "Traceback (most recent call last):\n"
LOST = "RuntimeError: [/gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:2448"
AGENT = "W0102 03:04:05.570000 7 torch/distributed/elastic/multiprocessing/api.py:1028] "
ELASTIC = "torch.distributed.elastic"


def raised(exception, outermost="<module>"):
    return (
        f'{HEADER}  File "train.py", line 40, in {outermost}\n    main()\n'
        f'  File "train.py", line 31, in fit\n    loss = step(batch)\n           ^^^^^^^^^^^\n'
        f"{exception}\n"
    )


def logged(exception):
    """Return a traceback that a function caught and printed."""
    return raised(exception, outermost="load")


def rank(number, text):
    return indent(text, f"[rank{number}]: ")


def steps(count):
    return "".join(f"step {step} loss 0.25\n" for step in range(count))


def closing(pid):
    return f"{AGENT}Sending process {pid} closing signal SIGTERM\n"


def torchrun_failed(*codes, recorded=None):
    """Return torchrun's report. Local rank N has pid 100 + N, and the first is its root cause."""
    message = indent(recorded, "  ").lstrip() if recorded else "To enable traceback see: the docs"
    root, *others = (
        f"[{index}]:\n  time      : 2026-01-02_03:04:05\n  host      : worker-0\n"
        f"  rank      : {index} (local_rank: {index})\n  exitcode  : {code} (pid: {100 + index}) \n"
        f"  error_file: <N/A>\n  traceback : {message if index == 0 else '<N/A>'}\n"
        for index, code in enumerate(codes)
    )
    return (
        f"{AGENT}failed (exitcode: {codes[0]}) local_rank: 0 (pid: 100) of binary: python\n"
        + raised(f"{ELASTIC}.multiprocessing.errors.ChildFailedError: ")
        + f"{'=' * 60}\ntrain.py FAILED\n{'-' * 60}\nFailures:\n"
        + ("".join(others) or "  <NO_OTHER_FAILURES>\n")
        + f"{'-' * 60}\nRoot Cause (first observed failure):\n{root}{'=' * 60}\n"
    )
