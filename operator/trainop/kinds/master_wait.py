"""The init container with which a PyTorch worker waits for its master's name to resolve."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from trainop.kinds import init_container

CONTAINER = "init-pytorch"

# $1 is the master's name and $2 the number of tries. If $3 is given, the first try waits until that
# file has content, for at most $4 tenths of a second, and then for $5 seconds more.
# Newer busybox builds have an nslookup that fails on a short service name even when it resolves,
# so getent goes first.
_SCRIPT = """\
if [ -n "$3" ]; then
  echo waiting for the master to get an address
  for _ in `seq "$4"`; do
    if [ -s "$3" ]; then sleep "$5"; break; fi
    sleep 0.1
  done
fi
for _ in `seq "$2"`; do
  if getent hosts "$1" || nslookup "$1"; then exit 0; fi
  echo waiting for master
  sleep 2
done
echo "gave up waiting for $1: its name did not resolve in $2 tries" | tee /dev/termination-log
exit 1
"""
_ACTION = re.compile(r"\{\{(?:(?P<left>-)\s)?(?P<body>.*?)(?:\s(?P<right>-))?\}\}", re.DOTALL)
_PLACEHOLDERS = "{{.MasterAddr}}, {{.InitContainerImage}} and {{.MaxTries}}"


class TemplateError(ValueError):
    """The administrator's init container template cannot be used."""


@dataclass(frozen=True)
class MasterWait:
    """The built-in container, or the containers of an administrator's `template`.

    A template is rendered at once, so that a bad one raises `TemplateError` at start-up and does
    not hold up the first job that needs it.
    """

    image: str = "alpine:3.10"
    max_tries: int = 100
    template: str | None = None
    cluster_assigns_uids: bool = False
    """Whether admission gives each pod a user ID, as on OpenShift."""

    def __post_init__(self) -> None:
        self.containers("job-master-0", {})

    def containers(
        self, master: str, pod_spec: Mapping[str, Any], main: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Return what to append to the init containers of a worker with that main container."""
        if self.template is not None:
            return _rendered(self.template, master, self.image, self.max_tries)
        container = {
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", _SCRIPT, CONTAINER, master, str(self.max_tries)],
            "resources": init_container.resources(pod_spec),
            "securityContext": init_container.security_context(
                pod_spec, main or {}, cluster_assigns_uids=self.cluster_assigns_uids
            ),
        }
        return [{field: value for field, value in container.items() if value}]


def is_built_in(container: Mapping[str, Any]) -> bool:
    """Tell whether a container is ours, and not an administrator's or a user's of the same name."""
    return container.get("name") == CONTAINER and _SCRIPT in (container.get("command") or ())


def master_of(built_in: Mapping[str, Any]) -> str:
    """Return the name that the built-in container waits for."""
    command: list[str] = built_in["command"]
    return command[command.index(_SCRIPT) + 2]


def waiting_for_file(
    built_in: Mapping[str, Any], path: str, *, at_most: int, then: float
) -> dict[str, Any]:
    """Return the built-in container, made to wait first for a file to have content.

    It waits `at_most` so many seconds for that, and if the content comes, `then` so many more.
    """
    return {**built_in, "command": [*built_in["command"], path, str(at_most * 10), f"{then:g}"]}


@lru_cache(maxsize=32)
def _rendered(template: str, master: str, image: str, max_tries: int) -> list[dict[str, Any]]:
    values = {".MasterAddr": master, ".InitContainerImage": image, ".MaxTries": str(max_tries)}
    try:
        containers = yaml.safe_load(substitute(template, values))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if isinstance(error, TemplateError):
            raise
        raise TemplateError(f"it does not render to YAML: {error}") from None
    if containers is None:
        return []
    if not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        raise TemplateError("it must render to a YAML list of containers")
    return containers


def substitute(template: str, values: Mapping[str, str]) -> str:
    """Render a Go template. Only fields and comments are supported."""
    pieces = []
    position, trim_next = 0, False
    for action in _ACTION.finditer(template):
        text = template[position : action.start()]
        text = text.lstrip() if trim_next else text
        pieces.append(text.rstrip() if action["left"] else text)
        body = action["body"].strip()
        if body in values:
            pieces.append(values[body])
        elif not (body.startswith("/*") and body.endswith("*/")):
            raise TemplateError(f"{action[0]!r} is not supported: use {_PLACEHOLDERS}")
        position, trim_next = action.end(), bool(action["right"])
    rest = template[position:]
    if "{{" in rest:
        raise TemplateError("a '{{' is never closed")
    return "".join([*pieces, rest.lstrip() if trim_next else rest])
