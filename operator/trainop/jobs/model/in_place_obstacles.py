"""Finds what in a pod template keeps its command from being restarted in place."""

import json
import re
from collections.abc import Iterator

from trainop.jobs.model.labels import ATTEMPT
from trainop.jobs.model.roles import Role
from trainop_api import InPlaceFallback

SUPERVISOR_VOLUME = "trainop-supervisor"
SUPERVISOR_FOLDER = f"/{SUPERVISOR_VOLUME}"

_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def template_obstacle(role: Role) -> InPlaceFallback | None:
    """Return the first reason why the role's pods would not run the same under a supervisor."""
    for reason, problem in _problems(role):
        return InPlaceFallback(reason=reason, message=f"The {role.name} template {problem}")
    return None


def _problems(role: Role) -> Iterator[tuple[str, str]]:
    spec, main = role.pod_spec, role.main_container
    if role.traits.is_daemon:
        yield "RemoteRanks", "hosts ranks that another pod starts, so they cannot be supervised"
    if role.traits.created_when_ready:
        yield "StartOrder", "starts only once other pods are ready, and kept pods start together"
    if len(role.containers) > 1:
        yield "SeveralContainers", "has several containers: make the others native sidecars"
    if not main.get("command"):
        yield "NoCommand", "has no command: copy the image's ENTRYPOINT into it"
    for probe in ("livenessProbe", "startupProbe"):
        if main.get(probe):
            yield "Probe", f"has a {probe}, which would kill a pod that waits: remove it"
    if main.get("tty"):
        yield "Terminal", "sets tty, and a supervised command writes to pipes: remove it"
    if spec.get("activeDeadlineSeconds"):
        yield "PodDeadline", "sets activeDeadlineSeconds, which a kept pod would not start again"
    text = json.dumps([main.get("command"), main.get("args"), main.get("env")])
    if "$(TRAINOP_ATTEMPT)" in text or f"labels['{ATTEMPT}']" in text:
        yield "FixedAttempt", "has the kubelet fill in the attempt: read $TRAINOP_ATTEMPT instead"
    for name in sorted(filter(None, role.variables)):
        if not _SHELL_NAME.fullmatch(name):
            yield "VariableName", f"sets the variable {name!r}, which sh would drop: rename it"
    volumes = {each.get("name") for each in spec.get("volumes") or ()}
    folders = {each.get("mountPath") for each in main.get("volumeMounts") or ()}
    if SUPERVISOR_VOLUME in volumes or SUPERVISOR_FOLDER in folders:
        yield "VolumeTaken", f"uses the name {SUPERVISOR_VOLUME} for a volume or a mount: rename it"
