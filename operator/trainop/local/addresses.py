"""Turns a job's cluster addresses into ones that work on one machine.

Every pod lives on 127.0.0.1, so each (pod, port) gets a free port of its own. This module knows
no framework, and recognises an address by its form:

    job-worker-0.ns.svc:2222          a replica's name, with or without domain and port
    $(POD_IP):2222, $MASTER_ADDR:23   a variable that holds a replica's address, with a port
    MASTER_PORT=23, --master-port 23  a port whose name pairs it with MASTER_ADDR or --master-addr
    localhost:8080, PORT=8080         a port that this pod declares
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from trainop.local.objects import Json

LOOPBACK = "127.0.0.1"

# Arguments are rewritten as one text, so that a flag and its value are seen together.
_BETWEEN_ARGUMENTS = "\0"
_SETTING = r"(?<![\w-])(?P<setting>[\w-]+)[= \0]"
_HOST_SUFFIX = re.compile(r"_?(addr|addrs|address|addresses|host|hosts|hostname|ip|uri)$")
_OWN_ADDRESS_FIELDS = ("status.podIP", "status.podIPs", "metadata.name")


@dataclass(frozen=True)
class Addresses:
    """Rewrites the addresses in one pod's containers."""

    pod: str
    own_ports: Collection[int]
    job: str
    namespace: str
    roles: Collection[str]
    """What stands between the job's name and the index in its pods' names. Empty with no job."""
    port_for: Callable[[str, int], int]
    """Maps a pod's name and port to the port that it gets on this machine."""
    kept: str = "(?!)"
    """A pattern for text in which names stay as they are."""

    def rewrite(self, container: Json) -> dict[str, Any]:
        """Return the container with its literal variables, command and arguments rewritten."""
        env = list(container.get("env") or ())
        settings = [f"{each['name']}={each['value']}" for each in env if "value" in each]
        arguments = _BETWEEN_ARGUMENTS.join(container.get("command") or ())
        hosts = {each["name"].lower(): self.pod for each in env if _is_own_address(each)}
        hosts |= self._hosts([*settings, arguments])
        names = [each["name"] for each in env]

        def rewrite_variable(index: int, entry: Json) -> Json:
            if "value" not in entry:
                return entry
            setting = self._rewrite(f"{entry['name']}={entry['value']}", hosts, names[:index])
            return {"name": entry["name"], "value": setting.partition("=")[2]}

        return {
            **container,
            "env": [*starmap(rewrite_variable, enumerate(env)), *self._rendezvous_host(env, hosts)],
            "command": self._rewrite(arguments, hosts, names).split(_BETWEEN_ARGUMENTS),
        }

    @property
    def _replica(self) -> str:
        """A pattern for the DNS name of any replica, but not for a part of a file's path."""
        roles = "|".join(map(re.escape, self.roles)) or "(?!)"
        return (
            rf"(?:(?<![\w./-])|(?<=//))(?P<replica>{re.escape(self.job)}-(?:{roles})-\d+)"
            rf"(?:\.{re.escape(self.job)})?"
            rf"(?:\.{re.escape(self.namespace)}(?:\.svc(?:\.[a-z0-9-]+)*)?)?(?![\w-]|\.\w)"
        )

    def _hosts(self, texts: Iterable[str]) -> dict[str, str]:
        """Map each variable or flag to the replica it names. In a list, prefer this pod."""
        hosts = {}
        for text in texts:
            for found in re.finditer(rf"{_SETTING}(?={self._replica})(?P<value>[^\s\0]+)", text):
                named = [each["replica"] for each in re.finditer(self._replica, found["value"])]
                hosts[_normalise(found["setting"])] = self.pod if self.pod in named else named[0]
        return hosts

    def _rewrite(self, text: str, hosts: Mapping[str, str], defined: Collection[str]) -> str:
        """Rewrite the addresses in `text`, before the `defined` variables in it are expanded."""
        stems = {_HOST_SUFFIX.sub("", name): host for name, host in hosts.items()}

        def replace(found: re.Match[str]) -> str:
            if found["kept"]:
                return found[0]
            if found["replica"]:
                port = found["port"] and f":{self.port_for(found['replica'], int(found['port']))}"
                return LOOPBACK + (port or "")
            number = int(found["number"])
            host = self.pod if number in self.own_ports else None
            if variable := found["variable"]:
                host = hosts.get(variable.strip("(){}").lower())
                if not host or not _is_reference(found["dollars"], variable, defined):
                    return found[0]
                return f"{LOOPBACK}:{self.port_for(host, number)}"
            if name := found["name"]:
                host = stems.get(_normalise(name).removesuffix("port").rstrip("_"), host)
            return f"{found['head']}{self.port_for(host, number)}" if host else found[0]

        before_a_port = (
            r"(?P<dollars>\$+)(?P<variable>\(\w+\)|\{\w+\}|\w+):"
            r"|(?<![\w.-])(?:localhost|127\.0\.0\.1|0\.0\.0\.0):"
            r"|(?<![\w-])(?P<name>[\w-]*(?i:port))[= \0]"
        )
        return re.sub(
            rf"(?P<kept>{self.kept})|{self._replica}(?::(?P<port>\d{{1,5}})\b)?"
            rf"|(?P<head>{before_a_port})(?P<number>\d{{1,5}})\b",
            replace,
            text,
        )

    def _rendezvous_host(self, env: Iterable[Json], hosts: Mapping[str, str]) -> list[Json]:
        """Tell torchrun who hosts its store. On loopback every agent would think that it does."""
        values = {each["name"]: each.get("value", "") for each in env}
        host, conf = hosts.get("pet_rdzv_endpoint"), values.get("PET_RDZV_CONF", "")
        if not host or values.get("PET_RDZV_BACKEND") != "c10d" or "is_host" in conf:
            return []
        conf = f"{conf},is_host={int(host == self.pod)}".lstrip(",")
        return [{"name": "PET_RDZV_CONF", "value": conf}]


def _is_reference(dollars: str, variable: str, defined: Collection[str]) -> bool:
    """Tell whether a kubelet expands `$(NAME)`, or leaves `$NAME` for a shell. `$$` is one `$`."""
    if variable.startswith("("):
        return dollars == "$" and variable.strip("()") in defined
    return dollars in ("$", "$$")


def _normalise(name: str) -> str:
    return name.lower().replace("-", "_").lstrip("_")


def _is_own_address(entry: Json) -> bool:
    return entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath") in _OWN_ADDRESS_FIELDS
