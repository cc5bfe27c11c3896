"""The manager's flags, in Go's syntax, so that Training Operator's arguments work unchanged.

Each flag is declared once, as a field of `Options`. The parser and `--help` are built from those.
"""

import argparse
import dataclasses
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

from trainop.cli import COMMANDS, parsing
from trainop.errors import UserError
from trainop.kinds.init_container import KUBECTL_IMAGE

T = TypeVar("T")

LEASE = "1ca428e5.training-operator.kubeflow.org"

IGNORED = (
    "--master",
    "--webhook-secret-name",
    "--webhook-server-port",
    "--webhook-service-name",
    "--zap-devel",
    "--zap-stacktrace-level",
    "--zap-time-encoding",
)
"""Flags of the operators that this one replaces, which have no meaning here."""

_USAGE = "%(prog)s COMMAND [OPTIONS]\n       %(prog)s [FLAGS]\n       %(prog)s --version"
_LONGEST_NAME = 253
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(
    rf"((?=[^/]{{,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?[A-Za-z0-9]([-\w.]{{,61}}[A-Za-z0-9])?",
    re.ASCII,
)
_OUR_LABELS = ("training.kubeflow.org/", "trainop/")


def _checked(
    convert: Callable[[str], Any], is_valid: Callable[[Any], object], expected: str
) -> Callable[[str], Any]:
    """Return an argparse `type` that converts a value, checks it, and names what was expected."""

    def check(text: str) -> Any:
        try:
            if is_valid(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return check


def _to_bool(text: str) -> bool | None:
    if text.lower() in ("1", "t", "true"):
        return True
    return False if text.lower() in ("0", "f", "false") else None


def _is_address(address: str | None) -> bool:
    _, colon, port = (address or ":0").rpartition(":")
    return bool(colon) and port.isdecimal() and int(port) < 65536


def _name(pattern: str, longest: int, what: str) -> Callable[[str], Any]:
    """Return an argparse `type` for the name of a Kubernetes object, which may be empty."""
    return _checked(
        str, lambda name: not name or (len(name) <= longest and re.fullmatch(pattern, name)), what
    )


_boolean = _checked(_to_bool, lambda value: value is not None, "true or false")
_positive = _checked(int, lambda number: number > 0, "a whole number above 0")
_whole = _checked(int, lambda number: number >= 0, "a whole number")
_rate = _checked(lambda text: max(float(text), 0), math.isfinite, "a number")
_fraction = _checked(float, lambda value: 0 < value <= 1, "above 0 and at most 1")
_address = _checked(
    lambda text: None if text in ("0", "") else text, _is_address, "HOST:PORT, :PORT or 0"
)
_encoder = _checked(str.lower, lambda name: name in ("json", "console"), "json or console")
_level = _checked(
    lambda text: "debug" if text.isdecimal() else text.lower().replace("panic", "error"),
    lambda level: level in ("debug", "info", "error"),
    "debug, info, error or a number",
)
namespace_name = _name(_DNS_LABEL, 63, "the name of one namespace")
_lease = _name(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", _LONGEST_NAME, "a name that a Lease can have")
_domain = _name(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", 120, "a DNS domain such as cluster.local")


def _label_keys(text: str) -> list[str]:
    """Split a list of label keys at its commas, and check each."""
    keys = [key for key in map(str.strip, text.split(",")) if key]
    for key in keys:
        if not _LABEL_KEY.fullmatch(key):
            raise argparse.ArgumentTypeError(f"{key!r} is not the key of a label, such as team")
        if key.startswith(_OUR_LABELS):
            raise argparse.ArgumentTypeError(f"{key} is the operator's own to set on pods")
    return keys


def _flag(
    default: T, metavar: str, summary: str, convert: Callable[[str], Any] = str, *, names: str = ""
) -> T:
    """Declare a field as a flag. It is named after the field, unless `names` lists its names."""
    if default:
        summary += f" (default: {'true' if default is True else default})"
    argument = {"metavar": metavar, "help": summary, "type": convert}
    return dataclasses.field(default=default, metadata={"names": names, "argument": argument})


def _switch(default: bool, summary: str) -> bool:
    """Declare a boolean flag. As in Go, it is true when bare, and takes a value only after `=`."""
    return _flag(default, "[=BOOL]", summary, _boolean)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The manager's parsed flags."""

    kubeconfig: str = _flag("", "FILE", "else $KUBECONFIG, in-cluster settings or ~/.kube/config")
    context: str = _flag("", "NAME", "the kubeconfig's context to use")
    namespaces: Sequence[str] = _flag(
        (),
        "NAME",
        "only this one; repeatable; else $KUBEFLOW_NAMESPACE",
        namespace_name,
        names="--namespace",
    )
    """Sorted. If empty, all namespaces are served."""
    enable_scheme: Sequence[str] = _flag(
        (), "KIND", "serve this kind; repeatable; else `default`, for those that are on by default"
    )
    register_crds: bool = _switch(False, "install or update the CRDs at start-up")
    leader_elect: bool = _switch(False, "act only while holding a Lease")
    leader_election_id: str = _flag("", "NAME", f"the Lease; else {LEASE}[.NAMESPACE...]", _lease)
    metrics_bind_address: str | None = _flag(
        ":8080", "ADDRESS", "serves /metrics; 0 for none", _address
    )
    health_probe_bind_address: str | None = _flag(
        ":8081", "ADDRESS", "serves /healthz and /readyz; 0 for none", _address
    )
    controller_threads: int = _flag(16, "N", "concurrent reconciles of each kind", _positive)
    kube_api_qps: float = _flag(
        0, "N", "requests a second; else only those in flight are capped", _rate
    )
    kube_api_burst: int = _flag(
        0, "N", "requests at once above that rate; else 1.5 times it", _whole
    )
    autoclean: bool = _switch(False, "cleanPodPolicy is All for new jobs that set none")
    default_run_policy: str = _flag(
        "", "FILE", "runPolicy fields for new jobs that leave them unset"
    )
    failure_logs: bool = _switch(True, "put the end of a failed rank's log in the status")
    propagate_labels: Sequence[str] = _flag(
        (), "KEY,...", "copy these labels of a job to its pods; repeatable", _label_keys
    )
    shared_service: bool = _switch(False, "new jobs get one service, not one for each pod")
    cluster_domain: str = _flag(
        "", "DOMAIN", "for a shared service; else $CUSTOM_CLUSTER_DOMAIN or cluster.local", _domain
    )
    gang_scheduler_name: str = _flag(
        "", "NAME", "volcano, or the name of a scheduler-plugins scheduler"
    )
    autoscale: bool = _switch(False, "grow and shrink elastic jobs with the cluster's load")
    max_load_desired: float = _flag(
        0.97,
        "SHARE",
        "the autoscaler's ceiling",
        _fraction,
        names="--max-load-desired --max_load_desired",
    )
    autoscale_cooldown: int = _flag(60, "SECONDS", "how long a resized job rests", _whole)
    pytorch_init_container_image: str = _flag(
        "alpine:3.10", "IMAGE", "with which workers wait for the master"
    )
    pytorch_init_container_template_file: Path = _flag(  # noqa: RUF009
        Path("/etc/config/initContainer.yaml"), "FILE", "replaces it, if the file exists", Path
    )
    pytorch_init_container_max_tries: int = _flag(
        100, "N", "how often it looks for the master", _positive
    )
    mpi_kubectl_delivery_image: str = _flag(
        KUBECTL_IMAGE, "IMAGE", "which copies kubectl into the launcher of a v1 MPIJob"
    )
    zap_log_level: str = _flag("info", "LEVEL", "debug, info or error", _level)
    zap_encoder: str = _flag(
        "", "FORMAT", "json or console; else console only on a terminal", _encoder
    )

    ignored: Sequence[str] = ()
    """The flags in `IGNORED` that were given."""
    overridden: Sequence[str] = ()
    """The flags that take one value and were given several. As in Go, the last one counts."""

    @property
    def lease_name(self) -> str:
        """The Lease for leader election. By default, each set of namespaces has its own."""
        name = ".".join([LEASE, *self.namespaces])
        if len(name) > _LONGEST_NAME:
            name = f"{LEASE}.{hashlib.sha256(name.encode()).hexdigest()}"
        return self.leader_election_id or name

    @property
    def log_format(self) -> Literal["json", "text"] | None:
        """The format of the log. `None` means text on a terminal, and JSON elsewhere."""
        if not self.zap_encoder:
            return None
        return "json" if self.zap_encoder == "json" else "text"


def parse(arguments: Sequence[str], program: str | None = None) -> Options:
    """Read flags with one dash or two, and with `=` or a space before the value."""
    flags = list(_canonical(arguments))
    if not any(flag.startswith("--namespace=") for flag in flags):
        flags.insert(0, f"--namespace={os.environ.get('KUBEFLOW_NAMESPACE', '')}")
    given = vars(_parser(program).parse_args(flags))
    ignored = tuple(flag for flag in IGNORED if given.pop(flag, None) is not None)
    namespaces, kinds = given.pop("namespace"), given.pop("enable_scheme", ())
    labels = [key for keys in given.pop("propagate_labels", ()) for key in keys]
    return Options(
        **{name: values[-1] for name, values in given.items()},
        # A final `--namespace=` means all, so that it can override the flags before it.
        namespaces=tuple(sorted(set(namespaces) - {""})) if namespaces[-1] else (),
        enable_scheme=kinds,
        propagate_labels=tuple(dict.fromkeys(labels)),
        ignored=ignored,
        overridden=tuple(
            "--" + name.replace("_", "-") for name, values in given.items() if len(set(values)) > 1
        ),
    )


def _declared_flags() -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Yield the names of each flag in `Options`, and its keywords for `add_argument`."""
    for field in dataclasses.fields(Options):
        if field.metadata:
            names = field.metadata["names"] or "--" + field.name.replace("_", "-")
            yield names.split(), field.metadata["argument"]


def _canonical(arguments: Sequence[str]) -> Iterator[str]:
    """Rewrite each flag as `--name=value`. A switch takes its value only after `=`."""
    switches = {"--zap-devel"}  # the only switch in `IGNORED`
    switches.update(*(names for names, each in _declared_flags() if each["type"] is _boolean))
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            argument = next(remaining, "")
            if not argument:
                return
            raise _usage_error(f"unexpected argument {argument!r}")
        if not argument.startswith("-"):
            raise _usage_error(
                f"{argument!r} is not a flag or a command ({', '.join(COMMANDS)}); "
                "a command goes first, and a switch is turned off like --leader-elect=false"
            )
        flag = "--" + argument.removeprefix("-").removeprefix("-")
        if flag in ("--h", "--help"):
            yield "--help"
        elif "=" in flag:
            yield flag
        elif flag in switches:
            yield f"{flag}=true"
        else:
            value = next(remaining, None)
            yield flag if value is None else f"{flag}={value}"


def _usage_error(problem: str) -> UserError:
    return UserError(f"{problem}; see --help", exit_code=2)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _usage_error(message)


def _parser(program: str | None) -> _Parser:
    """Return the parser of the operator, or with a `program`, that of `rbac`."""
    commands = "".join(f"\n  {name:<10}{summary}" for name, summary in COMMANDS.items())
    overview = (
        f"commands, each with a --help of its own:{commands}\n\n"
        "With no command, it runs the operator, which takes the flags below."
    )
    of_rbac = (
        "Print the roles that an operator started with these flags needs.\n\n"
        "example:\n  %(prog)s --namespace=team | kubectl apply -f -"
    )
    parser = _Parser(
        prog=program or parsing.program(),
        usage="%(prog)s [FLAGS]" if program else _USAGE,
        description=of_rbac if program else overview,
        epilog="Accepted and ignored:\n  " + "\n  ".join(IGNORED),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for names, argument in _declared_flags():
        parser.add_argument(*names, action="append", **argument)
    for name in IGNORED:
        parser.add_argument(name, dest=name, help=argparse.SUPPRESS)
    return parser
