"""`python -m operator rbac [FLAGS]`: the roles that an operator started with those flags needs.

The rules are read off a manager that is assembled as at start-up, but with no cluster.
"""

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from kubeloop import Client, LeaderElection, Manager
from trainop.cli import CommandError, register, yaml_text
from trainop.cli.assembly import assemble, chosen_kinds
from trainop.cli.flags import Options, parse
from trainop.jobs import Kind, Settings
from trainop.kinds import KindError, all_kinds

NAME = "trainop"

Rule = dict[str, Any]
Right = tuple[str, str, str]
"""An API group, a resource and a verb."""

_GANG_SCHEDULERS = ("volcano", "scheduler-plugins")
_READ = ["get", "list", "watch"]


def main(arguments: Sequence[str]) -> int:
    """Print the roles as YAML."""
    options = parse(arguments, "python -m operator rbac")
    try:
        yaml_text.write(roles(options), sys.stdout, compact=True)
    except KindError as error:
        raise CommandError(str(error)) from None
    return 0


def roles(options: Options) -> list[dict[str, Any]]:
    """Return the operator's own role, a Role for its Lease, and what `options` add to those."""
    found = [
        role(NAME, operator_rules(options), options.namespace),
        {**role(f"{NAME}-leader-election", election_rules()), "kind": "Role"},
    ]
    if options.autoscale:
        found.append(role(f"{NAME}-autoscale", autoscale_rules(options)))
    if options.register_crds:
        found.append(role(f"{NAME}-register-crds", register.rules(_kinds(options))))
    return found


def role(name: str, rules: Sequence[Rule], namespace: str = "") -> dict[str, Any]:
    """Return a ClusterRole, or a Role if there is a namespace."""
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role" if namespace else "ClusterRole",
        "metadata": {"name": name, "namespace": namespace} if namespace else {"name": name},
        "rules": list(rules),
    }


def operator_rules(options: Options) -> list[Rule]:
    """Return all that the controllers declare, short of what the autoscaler reads everywhere."""
    rights = _declared(options, autoscale=True, cluster_wide=False)
    if not options.namespace:
        rights |= _declared(options, autoscale=False, cluster_wide=True)
    return _grouped(rights)


def autoscale_rules(options: Options) -> list[Rule]:
    """Return the autoscaler's rights that only a ClusterRole can grant."""
    return _grouped(_declared(options, autoscale=True, cluster_wide=True))


def election_rules() -> list[Rule]:
    """Return the rights on Leases, which are needed only in the operator's own namespace."""
    return LeaderElection(name=NAME).rules()


def user_roles(options: Options) -> list[dict[str, Any]]:
    """Return the admin, edit and view roles that Kubeflow's own roles take in."""
    types = [kind.model.resource_type for kind in _kinds(options)]
    view = {(each.group, each.plural, verb) for each in types for verb in _READ}
    view |= {(each.group, f"{each.plural}/status", "get") for each in types}
    view |= {("kueue.x-k8s.io", "localqueues", verb) for verb in ("get", "list")}
    writes = ("create", "delete", "patch", "update")
    edit = view | {(each.group, each.plural, verb) for each in types for verb in writes}
    edit |= {
        (each.group, f"{each.plural}/scale", verb)
        for each in types
        for verb in ("get", "patch", "update")
    }
    edit |= {("", "persistentvolumeclaims", verb) for verb in (*_READ, "create", "delete")}
    edit |= {("", "events", verb) for verb in _READ}
    found = []
    for level, rights in (("admin", edit), ("edit", edit), ("view", view)):
        found.append(role(f"{NAME}-{level}", _grouped(rights)))
        label = f"rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{level}"
        found[-1]["metadata"]["labels"] = {label: "true"}
    return found


def _kinds(options: Options) -> list[Kind[Any]]:
    return chosen_kinds(options) if options.enable_scheme else all_kinds()


def _declared(options: Options, *, autoscale: bool, cluster_wide: bool) -> set[Right]:
    """Cover both gang schedulers, so that turning one on takes no more than its flag."""
    rights: set[Right] = set()
    for scheduler in _GANG_SCHEDULERS:
        manager = Manager(Client.offline())
        variant = dataclasses.replace(options, gang_scheduler_name=scheduler, autoscale=autoscale)
        serve = assemble(manager, variant, Settings())
        for kind in _kinds(options):
            serve(kind)
        rights |= {
            (group, resource, verb)
            for rule in manager.rules(cluster_wide=cluster_wide)
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }
    return rights


def _grouped(rights: Iterable[Right]) -> list[Rule]:
    """Make one rule of the resources of a group that have the same verbs."""
    verbs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group, resource, verb in sorted(rights):
        verbs[group, resource].append(verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource), allowed in verbs.items():
        resources[group, tuple(allowed)].append(resource)
    return [
        {"apiGroups": [group], "resources": named, "verbs": list(allowed)}
        for (group, allowed), named in resources.items()
    ]
