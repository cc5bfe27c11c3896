"""`Script`: a Python file and what it needs, from which a PyTorchJob is built."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path, PurePosixPath

from kubeloop import parse_quantity
from trainop_api.rules import MAX_REPLICAS

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"(?=.{{1,253}}$){_DNS_LABEL}(\.{_DNS_LABEL})*")
_LABEL_VALUE = "([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)"
_LABEL = re.compile(rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_VALUE}={_LABEL_VALUE}?")
_OUR_FOLDERS = ("/trainop", "/dev/shm")
_MOST = 2**31 - 1


@dataclass(frozen=True)
class Script:
    """A script to run under torchrun. The fields are the options of `trainop submit`."""

    path: str | PathLike[str]
    arguments: Sequence[str] = ()
    _: KW_ONLY
    image: str
    name: str | None = None
    """By default the script's, with five random characters."""
    code: str | PathLike[str] | None = None
    """A folder around the script to send with it."""
    nodes: int = 1
    gpus: int = 0
    """For each node, like `cpu` and `memory`."""
    gpu_resource: str = "nvidia.com/gpu"
    nproc_per_node: int | None = None
    """By default one for each GPU, or else one."""
    cpu: str | None = None
    memory: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    """Secrets whose keys become variables."""
    claims: Mapping[str, str] = field(default_factory=dict)
    """PersistentVolumeClaims by the path to mount each at."""
    labels: Mapping[str, str] = field(default_factory=dict)
    queue: str | None = None
    """A Kueue LocalQueue."""
    restarts: int = 3
    in_place: bool = False
    deadline: int | None = None
    """In seconds."""

    def problems(self) -> Iterator[str]:
        """Yield what the API server would refuse only later, in the job's pods."""
        for option, number, least, most in (
            ("--nodes", self.nodes, 1, MAX_REPLICAS),
            ("--gpus", self.gpus, 0, _MOST),
            ("--nproc-per-node", self.nproc_per_node, 1, _MOST),
            ("--restarts", self.restarts, 0, _MOST),
            ("--deadline", self.deadline, 1, _MOST),
        ):
            if number is not None and not least <= number <= most:
                yield f"{option}: {number} is not from {least} to {most:,}"
        if not re.fullmatch(r"\S+", self.image):
            yield f"--image: {self.image!r} is not the name of an image"
        if not _LABEL.fullmatch(f"{self.gpu_resource}=") or "/" not in self.gpu_resource:
            yield f"--gpu-resource: {self.gpu_resource!r} is not a name such as amd.com/gpu"
        yield from _quantity_problems("--cpu", self.cpu, "4 or 500m", least="1m")
        yield from _quantity_problems("--memory", self.memory, "16Gi", least="16Mi")
        yield from self._name_problems()
        yield from self._text_problems()

    def _name_problems(self) -> Iterator[str]:
        for option, names in (
            ("--secret", self.secrets),
            ("--claim", self.claims.values()),
            ("--queue", () if self.queue is None else [self.queue]),
        ):
            for name in names:
                if not _OBJECT_NAME.fullmatch(name):
                    yield f"{option}: {name!r} is not the name of a Kubernetes object"
        for label in (f"{key}={value}" for key, value in self.labels.items()):
            if not _LABEL.fullmatch(label):
                yield f"--label: {label!r} is not a valid label"
        for path in map(PurePosixPath, self.claims):
            if not path.is_absolute() or path == path.parent or ".." in path.parts:
                yield f"--claim: {str(path)!r} is not an absolute path such as /data"
            elif any(map(path.is_relative_to, _OUR_FOLDERS)):
                yield f"--claim: {path} is in use: choose another path"

    def _text_problems(self) -> Iterator[str]:
        for name in self.env:
            if not re.fullmatch(r"[ -<>-~]+", name):
                yield f"--env: {name!r} is not the name of a variable"
        for text in (*self.arguments, *self.env.values()):
            if re.search("[\0\ud800-\udfff]", text):
                yield f"{text!r} is not UTF-8 text, which every argument and variable must be"

    def job_name(self) -> str:
        if self.name is not None:
            return self.name
        words = re.findall(r"[a-z0-9]+", Path(self.path).stem.lower())
        stem = "-".join(words)
        return with_random_suffix(stem if stem[:1].isalpha() else f"job-{stem}")


def with_random_suffix(stem: str) -> str:
    """Return a job's name that leaves room for its pods' names, and is unlikely to be taken."""
    suffix = "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
    return f"{stem[:38].rstrip('-')}-{suffix}"


def _quantity_problems(option: str, text: str | None, like: str, *, least: str) -> Iterator[str]:
    try:
        if text is not None and parse_quantity(text) < parse_quantity(least):
            yield f"{option}: {text} is less than {least}: write it like {like}"
    except ValueError:
        yield f"{option}: {text!r} is not a quantity such as {like}"
