"""PyTorchJob."""

from typing import Annotated, Any

from pydantic import Field

from kubeloop import Int32, Marker, Model, Rule, ShortName
from trainop_api.job import Job, JobSpec, Metric, ReplicaSpecs, name_fits, name_fits_cel
from trainop_api.rules import (
    MAX_NAME_LENGTH,
    MAX_REPLICAS,
    NOT_NEGATIVE,
    between,
    main_container,
    roles,
    single_replica,
)
from trainop_api.run_policy import not_in_place_if_elastic


class RdzvConf(Model):
    """One option of the rendezvous backend."""

    key: str = ""
    """The option's name."""

    value: str = ""
    """The option's value."""


class ElasticPolicy(Model):
    """Lets torchrun continue with a changing number of workers."""

    min_replicas: Annotated[Int32 | None, between(0, MAX_REPLICAS)] = None
    """The minimum number of nodes. By default maxReplicas, or else the number of pods."""

    max_replicas: Annotated[Int32 | None, between(0, MAX_REPLICAS)] = None
    """The maximum number of nodes. By default minReplicas, or else the number of pods."""

    rdzv_backend: str | None = None
    """The rendezvous backend: c10d (the default), etcd or etcd-v2."""

    rdzv_host: str | None = None
    """The rendezvous host. By default the first worker."""

    rdzv_port: Annotated[Int32 | None, between(0, 65535)] = None
    """The rendezvous port. By default the workers' port."""

    rdzv_id: str | None = None
    """The rendezvous ID."""

    rdzv_conf: tuple[RdzvConf, ...] | None = None
    """Further options of the rendezvous backend."""

    standalone: bool | None = None
    """Makes torchrun start a rendezvous of its own, for a job of one node."""

    n_proc_per_node: Int32 | None = None
    """Deprecated: use spec.nprocPerNode."""

    max_restarts: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many times torchrun restarts its processes in one pod. Unrelated to backoffLimit."""

    metrics: tuple[Metric, ...] | None = None
    """If present, a HorizontalPodAutoscaler resizes the workers by these metrics."""


class PyTorchJobSpec(JobSpec):
    """What to train, and with how many pods."""

    pytorch_replica_specs: Annotated[
        ReplicaSpecs,
        roles("Master", "Worker"),
        main_container("pytorch"),
        single_replica("Master"),
        Rule(
            "self[?'Worker'].?replicas.orValue(1) != 0",
            "must be at least 1: leave the role out for a job with no workers",
            lambda specs: specs.get("Worker", {}).get("replicas") != 0,
            on="create",
            field="['Worker'].replicas",
        ),
    ] = Field(default_factory=dict)
    """The roles: Master (one replica), Worker, or both. Each needs a container named pytorch."""

    nproc_per_node: str | None = None
    """The processes that torchrun starts in each pod: auto (the default), cpu, gpu or a number in
    quotes."""

    elastic_policy: ElasticPolicy | None = None
    """Makes the job elastic, even if empty."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            *super().crd_markers(),
            Rule(
                "!has(self.elasticPolicy) || 'Worker' in self.pytorchReplicaSpecs",
                "must be configured if elasticPolicy is used",
                lambda spec: "elasticPolicy" not in spec or "Worker" in spec["pytorchReplicaSpecs"],
                on="create",
                field=".pytorchReplicaSpecs['Worker']",
            ),
            Rule(
                "!has(self.nprocPerNode) || !self.?elasticPolicy.?nProcPerNode.hasValue()",
                "must not be used with spec.nprocPerNode: remove it",
                lambda spec: (
                    "nprocPerNode" not in spec
                    or "nProcPerNode" not in spec.get("elasticPolicy", {})
                ),
                on="create",
                field=".elasticPolicy.nProcPerNode",
            ),
            *not_in_place_if_elastic(
                "elasticPolicy", "has({}.elasticPolicy)", lambda spec: "elasticPolicy" in spec
            ),
        ]


class PyTorchJob(Job, group="kubeflow.org", version="v1", plural="pytorchjobs"):
    """A distributed PyTorch training job."""

    spec: PyTorchJobSpec = PyTorchJobSpec()
    """What to train, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        most = "self.spec.elasticPolicy.maxReplicas"

        def largest_name_fits(job: dict[str, Any]) -> bool:
            replicas = job["spec"].get("elasticPolicy", {}).get("maxReplicas")
            return replicas is None or name_fits(job, "worker", replicas)

        fits = name_fits_cel("'worker'", most)
        return [
            *super().crd_markers(),
            ShortName("ptj"),
            cls.scale_role("Worker"),
            Rule(
                f"!self.?spec.?elasticPolicy.?maxReplicas.hasValue() || {fits}",
                f"<name>-worker-<last index at maxReplicas> may have at most {MAX_NAME_LENGTH} "
                "characters: shorten the name",
                largest_name_fits,
                on="create",
                field=".metadata.name",
            ),
        ]
