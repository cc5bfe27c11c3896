"""Pods, and the nodes that each may use: a table for both the autoscaler and kube-scheduler."""


def _node(name, labels, **spec):
    return {"metadata": {"name": name, "labels": labels}, "spec": spec}


def _affinity(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [*terms]}}
    return {"affinity": {"nodeAffinity": required}}


def _rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": [*values]}


def _labels(*rules):
    return {"matchExpressions": [_rule(*rule) for rule in rules]}


def _tolerating(**toleration):
    return {"tolerations": [toleration]}


NODES = [
    _node("old", {"model": "t4", "memory": "16"}),
    _node("new", {"model": "h100", "memory": "80"}),
    _node("bare", {"memory": "plenty"}, taints=[{"key": "spot", "effect": "PreferNoSchedule"}]),
    _node("team", {}, taints=[{"key": "team", "value": "a", "effect": "NoSchedule"}]),
    _node("evicting", {}, taints=[{"key": "team", "value": "b", "effect": "NoExecute"}]),
    _node("cordoned", {"model": "t4"}, unschedulable=True),
]

CASES = {
    "anywhere": ({}, "old new bare"),
    "selector": ({"nodeSelector": {"model": "t4"}}, "old"),
    "selector-of-two": ({"nodeSelector": {"model": "t4", "memory": "80"}}, ""),
    "in": (_affinity(_labels(("model", "In", "t4", "h100"))), "old new"),
    "not-in": (_affinity(_labels(("model", "NotIn", "t4"))), "new bare"),
    "exists": (_affinity(_labels(("model", "Exists"))), "old new"),
    "does-not-exist": (_affinity(_labels(("model", "DoesNotExist"))), "bare"),
    "greater": (_affinity(_labels(("memory", "Gt", "16"))), "new"),
    "less": (_affinity(_labels(("memory", "Lt", "100"))), "old new"),
    "all-of-a-term": (_affinity(_labels(("model", "Exists"), ("memory", "Lt", "20"))), "old"),
    "any-term": (
        _affinity(_labels(("model", "In", "t4")), _labels(("model", "DoesNotExist"))),
        "old bare",
    ),
    "empty-term": (_affinity({}), ""),
    "by-name": (_affinity({"matchFields": [_rule("metadata.name", "NotIn", "old")]}), "new bare"),
    "selector-and-affinity": (
        {"nodeSelector": {"model": "t4"}, **_affinity(_labels(("memory", "Gt", "16")))},
        "",
    ),
    "tolerates-value": (_tolerating(key="team", value="a"), "old new bare team"),
    "tolerates-key": (_tolerating(key="team", operator="Exists"), "old new bare team evicting"),
    "tolerates-effect": (
        _tolerating(operator="Exists", effect="NoExecute"),
        "old new bare evicting",
    ),
    "tolerates-another": (_tolerating(key="team", value="a", effect="NoExecute"), "old new bare"),
}


def _asks(cpu=None, limit=None, **fields):
    resources = {"requests": {"cpu": cpu} if cpu else {}, "limits": {"cpu": limit} if limit else {}}
    return {"resources": resources, **fields}


def _sidecar(cpu):
    return _asks(cpu, restartPolicy="Always")


REQUESTS = {
    "sum": ({"containers": [_asks("100m"), _asks("0.2")]}, 300),
    "limit-alone": ({"containers": [_asks(limit="2"), _asks("1", limit="3")]}, 3000),
    "zero-request": ({"containers": [_asks("0", limit="2"), _asks("1")]}, 1000),
    "rounded-up": ({"containers": [_asks("100u"), _asks("1100u")]}, 3),
    "small-init": ({"containers": [_asks("2")], "initContainers": [_asks("1")]}, 2000),
    "large-init": ({"containers": [_asks("2")], "initContainers": [_asks("3"), _asks("4")]}, 4000),
    "sidecar": ({"containers": [_asks("2")], "initContainers": [_sidecar("1")]}, 3000),
    "init-after-sidecar": (
        {"containers": [_asks("1")], "initContainers": [_sidecar("1"), _asks("4")]},
        5000,
    ),
    "init-before-sidecar": (
        {"containers": [_asks("1")], "initContainers": [_asks("4"), _sidecar("1")]},
        4000,
    ),
    "pod-level": ({"containers": [_asks("1")], **_asks("3")}, 3000),
    "pod-limit-alone": ({"containers": [_asks()], **_asks(limit="3")}, 3000),
    "pod-limit-over-containers": ({"containers": [_asks("1")], **_asks(limit="3")}, 1000),
}
"""Specs, and the thousandths of a CPU that each needs."""
