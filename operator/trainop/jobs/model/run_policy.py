"""How an administrator's defaults combine with a job's own run policy."""

from typing import Any, TypeVar

from kubeloop import Model
from trainop_api import RunPolicy, RunPolicyDefaults

M = TypeVar("M", bound=Model)

_LIMITS = ("ttl_seconds_after_finished", "active_deadline_seconds", "backoff_limit")


def effective_policy(own: RunPolicy, defaults: RunPolicyDefaults | None) -> RunPolicy:
    """Fill in what the job leaves unset, and drop negative limits, which old CRDs accepted."""
    policy = own if defaults is None else _filled(own, defaults)
    negative = {name: None for name in _LIMITS if (getattr(policy, name) or 0) < 0}
    return policy.model_copy(update=negative) if negative else policy


def defaults_for(
    own: RunPolicy, offered: RunPolicyDefaults, *, elastic: bool, kubelet_restarts: bool
) -> RunPolicyDefaults | None:
    """Return the part of the administrator's defaults that a new job takes, if any.

    Defaults that the job could not run with are left out. `kubelet_restarts` says that the kubelet
    restarts its containers whatever we set, so the operator would not see their exits.
    """
    taken = _unset_in(own.to_wire(), offered.to_wire())
    failure_policy = taken.pop("failurePolicy", {})
    if failure_policy.get("restartScope") == "Gang" and (elastic or kubelet_restarts):
        del failure_policy["restartScope"]
    own_scope = own.failure_policy and own.failure_policy.restart_scope
    is_gang = (own_scope or failure_policy.get("restartScope")) == "Gang"
    if failure_policy.get("restartStrategy") == "InPlace" and (elastic or not is_gang):
        del failure_policy["restartStrategy"]
        failure_policy.pop("preloadModules", None)
    if kubelet_restarts:
        failure_policy.pop("rules", None)
    if failure_policy:
        taken["failurePolicy"] = failure_policy
    return RunPolicyDefaults.model_validate(taken) if taken else None


def _filled(own: M, defaults: Model) -> M:
    update: dict[str, Any] = {}
    for name, default in defaults:
        value = getattr(own, name)
        if value is None:
            update[name] = default
        elif isinstance(default, Model):
            update[name] = _filled(value, default)
    return own.model_copy(update=update)


def _unset_in(own: dict[str, Any], offered: dict[str, Any]) -> dict[str, Any]:
    unset = {name: value for name, value in offered.items() if name not in own}
    for name in ("failurePolicy", "schedulingPolicy"):
        if name in own and (nested := _unset_in(own[name], offered.get(name, {}))):
            unset[name] = nested
    return unset
