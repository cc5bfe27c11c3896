"""The RBAC files of kustomize and Helm, made from what the controllers declare."""

from collections.abc import Callable
from typing import Any

from trainop.cli import rbac
from trainop.cli.flags import Options

Documents = list[dict[str, Any]]

_LABELS = {"app.kubernetes.io/name": rbac.NAME}
_MPI = {"enable_scheme": ["mpijob"]}
_TRAINER = {"enable_scheme": ["trainjob"]}


def _role(suffix: str = "", **flags: Any) -> dict[str, Any]:
    roles = rbac.roles(Options(**flags))
    return next(role for role in roles if role["metadata"]["name"] == rbac.NAME + suffix)


def _bound(role: dict[str, Any]) -> Documents:
    """Kustomize fills in the namespaces."""
    name = role["metadata"]["name"]
    metadata = {"name": name, "labels": _LABELS}
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": f"{role['kind']}Binding",
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": rbac.NAME}],
    }
    return [{**role, "metadata": metadata}, binding]


def _chart_rules() -> Documents:
    rules = {
        "allNamespaces": _role()["rules"],
        "oneNamespace": _role(namespaces=["any"])["rules"],
        "leaderElection": _role("-leader-election")["rules"],
        "autoscale": _role("-autoscale", autoscale=True)["rules"],
        "registerCrds": _role("-register-crds", register_crds=True)["rules"],
        "mpiSsh": _role("-mpi-ssh", **_MPI)["rules"],
        "mpiExec": _role("-mpi-exec", **_MPI)["rules"],
        "claims": _role("-claims", **_TRAINER)["rules"],
        "runtimes": _role("-runtimes", **_TRAINER)["rules"],
        "users": {
            role["metadata"]["name"].removeprefix(f"{rbac.NAME}-"): role["rules"]
            for role in rbac.user_roles(Options())
        },
    }
    return [rules]


DOCUMENTS: dict[str, Callable[[], Documents]] = {
    "config/rbac/role.yaml": lambda: _bound(_role()),
    "config/rbac/leader_election_role.yaml": lambda: _bound(_role("-leader-election")),
    "config/rbac/user_roles.yaml": lambda: rbac.user_roles(Options()),
    "config/overlays/namespaced/role.yaml": lambda: _bound(_role(namespaces=["any"])),
    "config/overlays/autoscale/role.yaml": lambda: _bound(_role("-autoscale", autoscale=True)),
    "config/overlays/register-crds/role.yaml": lambda: _bound(
        _role("-register-crds", register_crds=True)
    ),
    "config/overlays/mpi/role.yaml": lambda: _bound(_role("-mpi-ssh", **_MPI)),
    "config/overlays/mpi-exec/role.yaml": lambda: _bound(_role("-mpi-exec", **_MPI)),
    "config/overlays/trainjob/operator/roles.yaml": lambda: [
        each
        for name in ("-runtimes", "-claims", "-mpi-ssh")
        for each in _bound(_role(name, **_TRAINER))
    ],
    "config/chart/files/rules.yaml": _chart_rules,
}
