"""Print what a cluster needs to run the Website operator, except for its Deployment."""

import yaml
from website import Website, setup

import kubeloop

manager = kubeloop.Manager(kubeloop.Client.offline())
setup(manager)
role = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRole",
    "metadata": {"name": "website-operator"},
    "rules": manager.rules() + kubeloop.LeaderElection(name="website-operator").rules(),
}
service = kubeloop.Key("default", "website-operator")
webhooks = manager.webhooks.configurations("website-operator", service)
print(yaml.safe_dump_all([kubeloop.crd(Website), role, *webhooks]))
