"""The manager's flags, in Go's syntax, so that Training Operator's arguments work unchanged."""

import argparse
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

from trainop.cli import COMMANDS
from trainop.errors import UserError

LEASE = "1ca428e5.training-operator.kubeflow.org"

IGNORED = (
    "--master",
    "--mpi-kubectl-delivery-image",
    "--webhook-secret-name",
    "--webhook-server-port",
    "--webhook-service-name",
    "--zap-devel",
    "--zap-stacktrace-level",
    "--zap-time-encoding",
)
"""Flags of the operators that this one replaces, which have no meaning here."""

_SWITCHES = (
    "--autoclean",
    "--autoscale",
    "--failure-logs",
    "--leader-elect",
    "--register-crds",
    "--zap-devel",
)
_LONGEST_NAME = 253
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the manager was asked to do. Each field is the flag of the same name."""

    kubeconfig: str = ""
    context: str = ""
    namespaces: Sequence[str] = ()
    """Each `--namespace`, sorted. With none, all namespaces are served."""
    enable_scheme: Sequence[str] = ()
    register_crds: bool = False
    leader_elect: bool = False
    leader_election_id: str = ""
    metrics_bind_address: str | None = ":8080"
    health_probe_bind_address: str | None = ":8081"
    controller_threads: int = 16
    kube_api_qps: float = 0
    kube_api_burst: int = 0
    autoclean: bool = False
    default_run_policy: str = ""
    failure_logs: bool = True
    gang_scheduler_name: str = ""
    autoscale: bool = False
    max_load_desired: float = 0.97
    autoscale_cooldown: int = 60
    pytorch_init_container_image: str = "alpine:3.10"
    pytorch_init_container_template_file: Path = Path("/etc/config/initContainer.yaml")
    pytorch_init_container_max_tries: int = 100
    zap_log_level: str = "info"
    zap_encoder: str = ""
    ignored: Sequence[str] = ()
    """Those of `IGNORED` that were given."""
    overridden: Sequence[str] = ()
    """The flags that take one value and were given several. As in Go, the last one counts."""

    @property
    def lease_name(self) -> str:
        """By default, instances that split the work by namespace each have a Lease of their own."""
        name = ".".join([LEASE, *self.namespaces])
        if len(name) > _LONGEST_NAME:
            name = f"{LEASE}.{hashlib.sha256(name.encode()).hexdigest()}"
        return self.leader_election_id or name

    @property
    def log_format(self) -> Literal["json", "text"] | None:
        """`None` leaves the choice to where the log goes."""
        if not self.zap_encoder:
            return None
        return "json" if self.zap_encoder == "json" else "text"


def parse(arguments: Sequence[str], program: str = "python -m operator") -> Options:
    """Read flags with one dash or two, and with `=` or a space before the value."""
    flags = list(_canonical(arguments))
    if not any(flag.startswith("--namespace=") for flag in flags):
        flags.insert(0, f"--namespace={os.environ.get('KUBEFLOW_NAMESPACE', '')}")
    given = vars(_parser(program).parse_args(flags))
    ignored = tuple(flag for flag in IGNORED if given.pop(flag, None) is not None)
    namespaces, kinds = given.pop("namespace"), given.pop("enable_scheme", ())
    return Options(
        **{name: values[-1] for name, values in given.items()},
        # A final `--namespace=` means all, so that it can override the flags before it.
        namespaces=tuple(sorted(set(namespaces) - {""})) if namespaces[-1] else (),
        enable_scheme=kinds,
        ignored=ignored,
        overridden=tuple(
            "--" + name.replace("_", "-") for name, values in given.items() if len(set(values)) > 1
        ),
    )


def _canonical(arguments: Sequence[str]) -> Iterator[str]:
    """Rewrite each flag as `--name=value`. A switch takes its value only after `=`."""
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            argument = next(remaining, "")
            if not argument:
                return
            raise _usage(f"unexpected argument {argument!r}")
        if not argument.startswith("-"):
            raise _usage(
                f"{argument!r} is not a flag or a command ({', '.join(COMMANDS)}); "
                "a command goes first, and a switch is turned off like --leader-elect=false"
            )
        flag = "--" + argument.removeprefix("-").removeprefix("-")
        if flag in ("--h", "--help"):
            yield "--help"
        elif "=" in flag:
            yield flag
        elif flag in _SWITCHES:
            yield f"{flag}=true"
        else:
            value = next(remaining, None)
            yield flag if value is None else f"{flag}={value}"


def _usage(problem: str) -> UserError:
    return UserError(f"{problem}; see --help", exit_code=2)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _usage(message)


def _parser(program: str) -> _Parser:
    commands = "".join(f"\n  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog=program,
        usage="%(prog)s [FLAGS]",
        description=f"Runs the operator. Its other commands, each with a --help:{commands}",
        epilog="Accepted and ignored:\n  " + "\n  ".join(IGNORED),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for names, metavar, convert, summary in _FLAGS:
        if default := getattr(Options, names.split()[0][2:].replace("-", "_"), None):
            summary += f" (default: {str(default).lower() if default is True else default})"
        parser.add_argument(
            *names.split(), action="append", metavar=metavar, type=convert, help=summary
        )
    for flag in IGNORED:
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    return parser


def _checked(
    convert: Callable[[str], Any], holds: Callable[[Any], object], wanted: str
) -> Callable[[str], Any]:
    def check(text: str) -> Any:
        try:
            if holds(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return check


def _to_bool(text: str) -> bool | None:
    if text.lower() in ("1", "t", "true"):
        return True
    return False if text.lower() in ("0", "f", "false") else None


def _is_address(address: str | None) -> bool:
    _, colon, port = (address or ":0").rpartition(":")
    return bool(colon) and port.isdecimal() and int(port) < 65536


def _name(pattern: str, longest: int, what: str) -> Callable[[str], Any]:
    return _checked(
        str, lambda name: not name or (len(name) <= longest and re.fullmatch(pattern, name)), what
    )


_switch = _checked(_to_bool, lambda value: value is not None, "true or false")
_count = _checked(int, lambda number: number > 0, "a whole number above 0")
_whole = _checked(int, lambda number: number >= 0, "a whole number")
_rate = _checked(lambda text: max(float(text), 0), math.isfinite, "a number")
_share = _checked(float, lambda share: 0 < share <= 1, "above 0 and at most 1")
_address = _checked(
    lambda text: None if text in ("0", "") else text, _is_address, "HOST:PORT, :PORT or 0"
)
_encoder = _checked(str.lower, lambda name: name in ("json", "console"), "json or console")
_level = _checked(
    lambda text: "debug" if text.isdecimal() else text.lower().replace("panic", "error"),
    lambda level: level in ("debug", "info", "error"),
    "debug, info, error or a number",
)
namespace_name = _name(_LABEL, 63, "the name of one namespace")
_lease = _name(rf"{_LABEL}(\.{_LABEL})*", _LONGEST_NAME, "a name that a Lease can have")

_FLAGS: tuple[tuple[str, str, Callable[[str], Any], str], ...] = (
    ("--kubeconfig", "FILE", str, "else $KUBECONFIG, in-cluster settings or ~/.kube/config"),
    ("--context", "NAME", str, "the kubeconfig's context to use"),
    (
        "--namespace",
        "NAME",
        namespace_name,
        "only this one; repeatable; else $KUBEFLOW_NAMESPACE",
    ),
    ("--enable-scheme", "KIND", str, "serve this kind; repeatable; else all that have a CRD"),
    ("--register-crds", "[=BOOL]", _switch, "install or update the CRDs at start-up"),
    ("--leader-elect", "[=BOOL]", _switch, "act only while holding a Lease"),
    ("--leader-election-id", "NAME", _lease, f"the Lease; else {LEASE}[.NAMESPACE...]"),
    ("--metrics-bind-address", "ADDRESS", _address, "serves /metrics; 0 for none"),
    ("--health-probe-bind-address", "ADDRESS", _address, "serves /healthz and /readyz; 0 for none"),
    ("--controller-threads", "N", _count, "concurrent reconciles of each kind"),
    ("--kube-api-qps", "N", _rate, "requests a second; else only those in flight are capped"),
    ("--kube-api-burst", "N", _whole, "requests at once above that rate; else 1.5 times it"),
    ("--autoclean", "[=BOOL]", _switch, "cleanPodPolicy is All for new jobs that set none"),
    ("--default-run-policy", "FILE", str, "runPolicy fields for new jobs that leave them unset"),
    ("--failure-logs", "[=BOOL]", _switch, "put the end of a failed rank's log in the status"),
    ("--gang-scheduler-name", "NAME", str, "volcano, or the name of a scheduler-plugins scheduler"),
    ("--autoscale", "[=BOOL]", _switch, "grow and shrink elastic jobs with the cluster's load"),
    ("--max-load-desired --max_load_desired", "SHARE", _share, "the autoscaler's ceiling"),
    ("--autoscale-cooldown", "SECONDS", _whole, "how long a resized job rests"),
    ("--pytorch-init-container-image", "IMAGE", str, "with which workers wait for the master"),
    ("--pytorch-init-container-template-file", "FILE", Path, "replaces it, if the file exists"),
    ("--pytorch-init-container-max-tries", "N", _count, "how often it looks for the master"),
    ("--zap-log-level", "LEVEL", _level, "debug, info or error"),
    ("--zap-encoder", "FORMAT", _encoder, "json or console; else console only on a terminal"),
)
