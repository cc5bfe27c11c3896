"""The command line.

Each command is a function from its arguments to an exit code, in a module that is imported on
demand, so that the manager never loads the views or the local cluster. With no command, it runs.
"""

import contextlib
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from trainop.errors import UserError

COMMANDS = {
    "run": "run a script or manifests on this machine, with no cluster",
    "submit": "run a script or manifests on a cluster",
    "list": "list the jobs of every kind",
    "top": "show who holds accelerators, and who wastes them",
    "ui": "serve a read-only web page of the jobs",
    "describe": "show a job's state, ranks, last failure and timeline",
    "logs": "print the interleaved logs of a job's ranks",
    "wait": "wait for jobs to end, and exit with their outcome",
    "suspend": "delete a job's pods until it is resumed",
    "resume": "let a suspended job run again",
    "cancel": "end a job, and keep its logs",
    "rerun": "submit a copy of a job under a new name",
    "delete": "delete a job with its logs",
    "render": "check a job and print the pods and services that it would get",
    "crd": "print the CustomResourceDefinitions",
    "rbac": "print the roles that the operator needs",
}
_FUNCTIONS = {
    "list": "listing:main",
    **{name: f"edits:{name}" for name in ("suspend", "resume", "cancel", "delete")},
}
"""Any other command is the `main` of the module of its name."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` name, and return the process's exit code."""
    rest = list(sys.argv[1:] if arguments is None else arguments)
    command = rest.pop(0) if rest and rest[0] in COMMANDS else "manager"
    _prepare_streams()
    if command == "manager":  # Its imports leave little garbage, and `kubeloop.run` collects that.
        gc.set_threshold(200_000)
    try:
        try:
            if command == "manager" and rest in (["--version"], ["-version"], ["version"]):
                return _print_version()
            function = _FUNCTIONS.get(command, f"{command}:main")
            return int(pkgutil.resolve_name(f"trainop.cli.{function}")(rest))
        finally:
            sys.stdout.flush()
    except UserError as error:
        return _fail(str(error), error.exit_code)
    except ModuleNotFoundError as error:  # the image leaves out what only `run` needs
        return _fail(f"{command} needs {error.name}, which is not installed here")
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        _discard_unwritten()
        return 141
    except OSError as error:  # such as a full disk
        where = f"{error.filename}: " if error.filename else ""
        return _fail(where + (error.strerror or repr(error)))


def _print_version() -> int:
    from importlib.metadata import version

    print(f"trainop {version('trainop')}")
    return 0


def _prepare_streams() -> None:
    """Point closed standard streams at /dev/null, and escape what the locale cannot encode."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _fail(message: str, exit_code: int = 1) -> int:
    with contextlib.suppress(OSError):
        print(f"error: {message}", file=sys.stderr)
    _discard_unwritten()
    return exit_code


def _discard_unwritten() -> None:
    """Drop output that cannot be written, or Python's flush at exit would print a traceback."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
