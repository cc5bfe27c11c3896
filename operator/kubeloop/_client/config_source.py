"""Decides where the settings come from: kubeconfig files, or the pod's service account."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kubeloop._client import kubeconfig
from kubeloop._client.kubeconfig import ClusterConfig, Profile, User
from kubeloop._model.errors import ConfigError

log = logging.getLogger("kubeloop.sources")

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HOST, _PORT = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"


@dataclass(frozen=True)
class ConfigSource:
    """Kubeconfig files in order of precedence. With none, it is the pod's service account."""

    paths: tuple[Path, ...]
    explicit: bool = False
    """The caller named the files, so one of them must exist."""

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None, context: str | None) -> Self:
        """Use the first of `given`, `$KUBECONFIG`, in-cluster settings and `~/.kube/config`."""
        if given:
            whole = os.fspath(given)
            names = [whole] if Path(whole).exists() else whole.split(os.pathsep)
            return cls(_absolute([str(Path(n).expanduser()) for n in names if n]), explicit=True)
        if paths := _absolute(os.environ.get("KUBECONFIG", "").split(os.pathsep)):
            return cls(paths)
        if not context and _in_pod():
            return cls(())
        if (default := Path.home() / ".kube" / "config").exists():
            return cls((default,))
        if os.environ.get(_HOST) and not context:
            token = SERVICE_ACCOUNT / "token"
            raise ConfigError(f"this pod has no {token}: set automountServiceAccountToken to true")
        raise ConfigError("no cluster is configured: set $KUBECONFIG, or run inside a pod")

    def __str__(self) -> str:
        return os.pathsep.join(map(str, self.paths)) or "the pod's service account"

    def read(self, context: str | None) -> Profile:
        """Return the settings of a context, by default the current one. This blocks."""
        if not self.paths:
            return _service_account()
        files = kubeconfig.read(self.paths)
        if not files and (self.explicit or context or not _in_pod()):
            raise ValueError("there is no such file")
        if profile := kubeconfig.select(files, context):
            return replace(profile, namespace=profile.namespace or _default_namespace())
        if not _in_pod():
            raise ValueError("no current-context is set: run `kubectl config use-context`")
        log.warning("%s has no current-context: using the pod's service account", self)
        return _service_account()

    def read_again(self, profile: Profile) -> Profile:
        """Read `profile`'s context again, even if `current-context` has changed since."""
        if not profile.context:
            return _service_account()
        if any(path.is_fifo() for path in self.paths):  # A pipe can be read only once.
            return profile
        return self.read(profile.context)


def _absolute(names: list[str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(name).absolute() for name in names if name))


def _in_pod() -> bool:
    return bool(os.environ.get(_HOST)) and (SERVICE_ACCOUNT / "token").is_file()


def _default_namespace() -> str:
    if not _in_pod():
        return "default"
    file = SERVICE_ACCOUNT / "namespace"
    mounted = file.read_text().strip() if file.exists() else ""
    return os.environ.get("POD_NAMESPACE") or mounted or "default"


def _service_account() -> Profile:
    host, port = os.environ.get(_HOST), os.environ.get(_PORT)
    if not (host and port):
        raise ValueError(f"${_HOST} and ${_PORT} must both be set")
    authority = SERVICE_ACCOUNT / "ca.crt"
    if not authority.stat().st_size:  # Else the system's authorities would be trusted in its place.
        raise ValueError(f"{authority} is empty")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(authority)}
    user = {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    namespace = _default_namespace()
    return Profile("", namespace, ClusterConfig.model_validate(cluster), User.model_validate(user))
