"""`python -m operator rbac [FLAGS]`: the roles that an operator started with those flags needs.

The permissions come from a manager that is assembled as at start-up, but with no cluster.
"""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from kubeloop import Client, LeaderElection, Manager, merge_rules
from trainop import claims
from trainop.cli import register
from trainop.cli.assembly import assemble, chosen_kinds
from trainop.cli.flags import Options, parse
from trainop.cli.parsing import program
from trainop.files import yaml_text
from trainop.jobs import Kind, Settings
from trainop.kinds import all_kinds
from trainop.kinds.mpi import MPI
from trainop.kinds.mpi.launch import Launching
from trainop.kinds.trainjob import Train
from trainop.mpi import exec_access, ssh_keys

NAME = "trainop"

PolicyRule = dict[str, Any]

_GANG_SCHEDULERS = ("volcano", "scheduler-plugins")
_READ = ["get", "list", "watch"]


def main(arguments: Sequence[str]) -> int:
    """Print the roles as YAML."""
    options = parse(arguments, f"{program()} rbac")
    yaml_text.write(roles(options), sys.stdout, compact=True)
    return 0


def roles(options: Options) -> list[dict[str, Any]]:
    """Return the operator's roles: the main ones, one for its Lease, and those that flags need."""
    rules = operator_rules(options)
    found = [
        *(role(NAME, rules, namespace) for namespace in options.namespaces or [""]),
        {**role(f"{NAME}-leader-election", election_rules()), "kind": "Role"},
    ]
    if options.autoscale:
        found.append(role(f"{NAME}-autoscale", autoscale_rules(options)))
    if options.register_crds:
        found.append(role(f"{NAME}-register-crds", register.rules(_kinds(options))))
    return [*found, *_roles_of_named_kinds(options)]


def _roles_of_named_kinds(options: Options) -> Iterator[dict[str, Any]]:
    """Yield the roles that only some kinds need. Each can be left out, or bound in a namespace."""
    kinds = chosen_kinds(options)
    optional = [(ssh_keys, Launching), (exec_access, MPI), (claims, Train)]
    for part, sort in optional:
        for namespace in (
            options.namespaces or [""] if any(isinstance(k, sort) for k in kinds) else ()
        ):
            yield role(f"{NAME}-{part.ROLE}", part.RULES, namespace)
    if named := [model.resource_type for kind in kinds for model in kind.references]:
        rules = [_rule(each.group, each.plural, "get") for each in named]
        yield role(f"{NAME}-runtimes", merge_rules(rules))


def role(name: str, rules: Sequence[PolicyRule], namespace: str = "") -> dict[str, Any]:
    """Return a ClusterRole, or a Role if there is a namespace."""
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role" if namespace else "ClusterRole",
        "metadata": {"name": name, "namespace": namespace} if namespace else {"name": name},
        "rules": list(rules),
    }


def operator_rules(options: Options) -> list[PolicyRule]:
    """Return the controllers' permissions, except for the autoscaler's cluster-wide reads."""
    rules = _declared(options, autoscale=True, cluster_wide=False)
    if not options.namespaces:
        rules += _declared(options, autoscale=False, cluster_wide=True)
    return merge_rules(rules)


def autoscale_rules(options: Options) -> list[PolicyRule]:
    """Return the autoscaler's permissions that only a ClusterRole can grant."""
    return merge_rules(_declared(options, autoscale=True, cluster_wide=True))


def election_rules() -> list[PolicyRule]:
    """Return the permissions on Leases, which are needed only in the operator's own namespace."""
    return LeaderElection(name=NAME).rules()


def user_roles(options: Options) -> list[dict[str, Any]]:
    """Return the admin, edit and view roles, which aggregate into Kubernetes' and Kubeflow's."""
    types = [kind.model.resource_type for kind in _kinds(options)]
    view = [_rule("kueue.x-k8s.io", "localqueues", "get", "list")]
    edit = [
        _rule("", "persistentvolumeclaims", *_READ, "create", "delete"),
        _rule("", "events", *_READ),
    ]
    for each in types:
        view.append(_rule(each.group, each.plural, *_READ))
        view.append(_rule(each.group, f"{each.plural}/status", "get"))
        edit.append(_rule(each.group, each.plural, "create", "delete", "patch", "update"))
        edit.append(_rule(each.group, f"{each.plural}/scale", "get", "patch", "update"))
    for each in (model.resource_type for kind in _kinds(options) for model in kind.references):
        view += [_rule(each.group, each.plural, *_READ)] * each.namespaced
    found = []
    for level, rules in (("admin", view + edit), ("edit", view + edit), ("view", view)):
        found.append(role(f"{NAME}-{level}", merge_rules(rules)))
        found[-1]["metadata"]["labels"] = {
            f"rbac.authorization.k8s.io/aggregate-to-{level}": "true",
            f"rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{level}": "true",
        }
    return found


def _kinds(options: Options) -> list[Kind]:
    return chosen_kinds(options) if options.enable_scheme else all_kinds()


def _declared(options: Options, *, autoscale: bool, cluster_wide: bool) -> list[PolicyRule]:
    """Return the permissions that the controllers declare.

    Both gang schedulers are included, so that turning one on needs no change to the roles.
    """
    rules = []
    for scheduler in _GANG_SCHEDULERS:
        manager = Manager(Client.offline())
        variant = dataclasses.replace(options, gang_scheduler_name=scheduler, autoscale=autoscale)
        serve = assemble(manager, variant, Settings())
        for kind in _kinds(options):
            serve(kind)
        rules += manager.rules(cluster_wide=cluster_wide)
    return rules


def _rule(group: str, resource: str, *verbs: str) -> PolicyRule:
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs}
