"""What `run` and `submit` are given: manifests, or a script with options for its job."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainop.cli import parsing
from trainop.cli.job_warnings import job_warnings, print_warnings
from trainop.errors import UserError
from trainop.files import manifests, script_job, yaml_text
from trainop.files.reading import file_error, printable
from trainop.files.references import with_references
from trainop.files.script import Script
from trainop.jobs import resolve_job

USAGE = "%(prog)s [OPTIONS] SCRIPT.py [ARGUMENT ...]\n       %(prog)s [OPTIONS] JOB.yaml ..."

_SWITCHES = ("--", "--dry-run", "--follow", "--help", "--in-place", "--keep", "-f", "-h")
_NOT_MANIFESTS = {
    ".ipynb": "a notebook cannot be run: convert it with jupyter nbconvert --to script",
    ".sh": "only a Python script can be run: name this one in the command of a manifest",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="JOB.yaml",
        nargs="+",
        help="manifests, or - for standard input; or SCRIPT.py, with its arguments after it",
    )
    parser.add_argument("--dry-run", action="store_true", help="only print the manifest")
    group = parser.add_argument_group("options for a script, which come before it")

    def add(name: str, metavar: str, help: str, **more: Any) -> None:
        group.add_argument(name, metavar=metavar, help=help, default=argparse.SUPPRESS, **more)

    add("--name", "NAME", "by default the script's, with five random characters")
    add("--image", "IMAGE", "one that has PyTorch; needed on a cluster")
    add("--code", "FOLDER", "send this folder around the script, not only the script")
    add("--nodes", "N", "how many pods (default: 1)", type=parsing.count)
    add("--gpus", "N", "for each node", type=parsing.count)
    add("--gpu-resource", "NAME", "their resource name (default: nvidia.com/gpu)")
    add("--nproc-per-node", "N", "by default one for each GPU, or else one", type=parsing.count)
    add("--cpu", "CORES", "for each node, such as 8 or 500m")
    add("--memory", "SIZE", "for each node, such as 64Gi; /dev/shm may take half")
    add(
        "--env", "NAME[=VALUE]", "with no value, yours; repeatable", action="append", type=_variable
    )
    add("--secret", "NAME", "set a Secret's keys as variables; repeatable", action="append")
    add(
        "--claim",
        "NAME:PATH",
        "mount a PersistentVolumeClaim; repeatable",
        action="append",
        type=_claim,
    )
    add(
        "--label", "KEY=VALUE", "for the job and its pods; repeatable", action="append", type=_label
    )
    add("--queue", "NAME", "a Kueue LocalQueue to wait in")
    add("--restarts", "N", "gang restarts before the job fails (default: 3)", type=parsing.count)
    add("--deadline", "DURATION", "fail the job after this, such as 12h", type=parsing.seconds)
    group.add_argument(
        "--in-place",
        action="store_true",
        default=argparse.SUPPRESS,
        help="keep the pods at a restart",
    )


def parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> argparse.Namespace:
    """Parse the command line up to a script. What follows that is the script's, whatever it is."""
    end = next((n + 1 for n in range(len(arguments)) if _is_script(arguments, n)), len(arguments))
    options = parser.parse_args(arguments[:end])
    options.script_arguments = list(arguments[end:])
    options.script = options.files[-1] if options.files[-1].endswith(".py") else None
    if options.script and len(options.files) > 1:
        parser.error(f"give either manifests or a script, not {options.files[0]} and a script")
    if not options.script and (given := _script_options(options)):
        name = next(iter(given)).replace("_", "-")
        parser.error(f"--{name} is for a script, whose name ends in .py: a manifest sets its own")
    return options


def _is_script(arguments: Sequence[str], position: int) -> bool:
    word, before = arguments[position], arguments[position - 1] if position else ""
    has_value = "=" in before or (len(before) > 2 and not before.startswith("--"))
    is_switch = any(each.startswith(before) for each in _SWITCHES)
    is_value = before.startswith("-") and not (has_value or is_switch)
    return word.endswith(".py") and not word.startswith("-") and not is_value


def load(options: argparse.Namespace, default_image: str | None = None) -> manifests.Manifests:
    """Return the documents. What is sent, and any warning, goes to standard error."""
    if options.script:
        found, code = script_job.build(_script(options, default_image))
        print(*code.summary(), sep="\n", file=sys.stderr)
    else:
        for file in options.files:
            if hint := _NOT_MANIFESTS.get(Path(file).suffix):
                raise file_error(file, [hint])
        found = manifests.load_all(options.files)
    for document in found.documents if options.namespace else ():
        if (own := document["metadata"].get("namespace")) not in (None, "", options.namespace):
            name = f"{document['kind']} {document['metadata'].get('name', '')}"
            raise UserError(printable(f"{name} is in the namespace {own}, not {options.namespace}"))
    return found


def print_manifests(found: manifests.Manifests, namespace: str) -> int:
    yaml_text.write(found.in_namespace(namespace), sys.stdout, blocks=True)
    return 0


def warn(found: manifests.Manifests) -> None:
    for manifest in with_references(found, shipped=False).jobs:
        job = resolve_job(manifest.kind, manifest.job)
        print_warnings(job, job_warnings(job, manifest.size))


def _script(options: argparse.Namespace, default_image: str | None) -> Script:
    given = {"image": default_image, **_script_options(options)}
    if given["image"] is None:
        raise UserError("a script needs --image, one that has PyTorch, before its name", 2)
    claims = given.pop("claim", ())
    if len(dict(claims)) < len(claims):
        raise UserError("--claim: two claims have the same path", 2)
    collected = {
        "env": dict(given.pop("env", ())),
        "labels": dict(given.pop("label", ())),
        "secrets": given.pop("secret", ()),
        "claims": dict(claims),
    }
    return Script(options.script, options.script_arguments, **given, **collected)


def _script_options(options: argparse.Namespace) -> dict[str, Any]:
    names = {"claim", "label", "secret", *(each.name for each in dataclasses.fields(Script))}
    return {name: value for name, value in vars(options).items() if name in names}


def _variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value and name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name!r} is not set here: write NAME=VALUE")
    return name, value if has_value else os.environ[name]


def _claim(text: str) -> tuple[str, str]:
    name, colon, path = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME:PATH, such as datasets:/data")
    return os.path.normpath(path), name


def _label(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("=")
    if not has_value:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
