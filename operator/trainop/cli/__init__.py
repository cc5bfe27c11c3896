"""The command line.

Each command is a module with `main(arguments) -> int`, imported only when it is asked for, so
the manager never loads the terminal views or the local cluster. With no command, the manager runs.
"""

import importlib
import os
import sys
from collections.abc import Sequence

from trainop.errors import UserError

COMMANDS = {
    "run": "run a job on this machine, with no cluster",
    "render": "check a job and print the pods and services that it would get",
    "describe": "show a job's state, ranks, first failure and timeline",
    "logs": "print the interleaved logs of a job's ranks",
    "crd": "print the CustomResourceDefinitions",
    "rbac": "print the roles that the operator needs",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` name, and return the process's exit code."""
    rest = list(sys.argv[1:] if arguments is None else arguments)
    command = rest.pop(0) if rest and rest[0] in COMMANDS else "manager"
    try:
        return int(importlib.import_module(f"trainop.cli.{command}").main(rest))
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except ModuleNotFoundError as error:  # the image leaves out what only `run` needs
        print(f"error: {command} needs {error.name}, which is not installed here", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`: leave nothing to flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
