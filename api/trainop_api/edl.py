"""TrainingJob, of PaddlePaddle EDL. Its fields keep their irregular spellings on the wire."""

from typing import Annotated, Any

from pydantic import Field

from kubeloop import Column, Int32, Marker, Model, Rule, Scale, SchemaOf, ShortName
from trainop_api.job import Job, JobSpec, name_fits, name_fits_cel
from trainop_api.rules import MAX_NAME_LENGTH, MAX_REPLICAS, NOT_NEGATIVE, between, unless_stored
from trainop_api.run_policy import has_rules_cel, is_gang_cel
from trainop_api.status import JobStatus

MAX_PORTS = 1000

Count = Annotated[Int32 | None, between(0, MAX_REPLICAS)]
PortCount = Annotated[Int32 | None, between(0, MAX_PORTS)]


class EDLPart(Model):
    """What the master, the parameter servers and the trainers have in common."""

    resources: Annotated[dict[str, Any], SchemaOf("V1ResourceRequirements")] | None = None
    """The container's requests and limits."""

    replica_spec: dict[str, Any] | None = None
    """Written by EDL's own controller. It has no effect."""


class EDLMaster(EDLPart):
    """The master of a fault-tolerant job."""

    etcd_endpoint: str | None = Field(default=None, alias="etcd-endpoint")
    """Has no effect."""


class EDLPServer(EDLPart):
    """The parameter servers."""

    min_instance: Count = Field(default=None, alias="min-instance")
    """The number of parameter servers."""

    max_instance: Int32 | None = Field(default=None, alias="max-instance")
    """Has no effect."""


class EDLTrainer(EDLPart):
    """The trainers."""

    entrypoint: str | None = None
    """The command that each trainer runs."""

    workspace: str | None = None
    """The working directory of the entrypoint."""

    min_instance: Count = Field(default=None, alias="min-instance")
    """The minimum number of trainers."""

    max_instance: Count = Field(default=None, alias="max-instance")
    """The maximum number of trainers. A value above min-instance makes the job elastic."""

    replicas: Count = None
    """How many trainers there are now. The default is min-instance. Autoscalers write it."""

    etcd_endpoint: str | None = Field(default=None, alias="etcd-endpoint")
    """Has no effect."""

    passes: Int32 | None = None
    """Has no effect: use spec.passes."""


class TrainingJobSpec(JobSpec):
    """What to train, and with how many pods."""

    image: str | None = None
    """The image of all three parts. The default is paddlepaddle/paddlecloud-job."""

    port: Annotated[Int32 | None, between(0, 65535)] = None
    """The first port of the parameter servers. The default is 7164."""

    ports_num: PortCount = Field(default=None, alias="ports_num")
    """How many ports serve dense parameters. The default is 1."""

    ports_num_for_sparse: PortCount = Field(default=None, alias="ports_num_for_sparse")
    """How many ports serve sparse parameters. The default is 1."""

    passes: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many passes to train for. The default is 1."""

    fault_tolerant: bool | None = Field(default=None, alias="fault_tolerant")
    """Adds the master, and lets the job continue until every trainer has failed."""

    host_network: bool | None = Field(default=None, alias="host_network")
    """Puts all pods on their nodes' network."""

    volumes: tuple[Annotated[dict[str, Any], SchemaOf("V1Volume")], ...] | None = None
    """The volumes of all pods."""

    volume_mounts: tuple[Annotated[dict[str, Any], SchemaOf("V1VolumeMount")], ...] | None = Field(
        default=None, alias="VolumeMounts"
    )
    """The mounts of the trainer and master containers."""

    master: EDLMaster = EDLMaster()
    """The master of a fault-tolerant job. Its resources are fixed: nothing here has an effect."""

    pserver: EDLPServer = EDLPServer()
    """The parameter servers."""

    trainer: EDLTrainer = EDLTrainer()
    """The trainers."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        least, most = _count_cel("self", "trainer", "min"), _count_cel("self", "trainer", "max")

        def has_no_gang_or_rules(spec: dict[str, Any]) -> bool:
            policy = spec["runPolicy"].get("failurePolicy", {})
            return policy.get("restartScope") != "Gang" and not policy.get("rules")

        return [
            Rule(
                f"{least} >= 1",
                "must be at least 1",
                lambda spec: spec["trainer"].get("min-instance", 0) >= 1,
                on="create",
                field=".trainer['min-instance']",
            ),
            Rule(
                f"{most} <= {least} || self.?fault_tolerant.orValue(false)",
                "must be true if trainer.max-instance is above min-instance",
                lambda spec: (
                    spec["trainer"].get("max-instance", 0) <= spec["trainer"].get("min-instance", 0)
                    or spec.get("fault_tolerant")
                ),
                on="create",
                field=".fault_tolerant",
            ),
            *unless_stored(
                lambda it: (
                    f"!{is_gang_cel(f'{it}.runPolicy')} && !{has_rules_cel(f'{it}.runPolicy')}"
                ),
                "restartScope Gang and rules are not supported: parameter servers always restart",
                has_no_gang_or_rules,
                field=".runPolicy.failurePolicy",
            ),
        ]


class TrainingJobStatus(JobStatus):
    """The common status, and the two fields that EDL's clients read."""

    phase: str | None = None
    """creating, running, scaling, succeeded or failed."""

    reason: str | None = None
    """Why the job is in that phase."""


class TrainingJob(Job, group="paddlepaddle.org", version="v1", plural="trainingjobs"):
    """An elastic PaddlePaddle training job, as PaddlePaddle EDL defined it."""

    spec: TrainingJobSpec = TrainingJobSpec()
    """What to train, and with how many pods."""

    status: TrainingJobStatus = TrainingJobStatus()
    """What the operator last saw of the job."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        counts = [("trainer", "min"), ("trainer", "max"), ("pserver", "min")]
        in_cel = [_count_cel("self.spec", part, bound) for part, bound in counts]
        in_cel.append("self.spec.?trainer.?replicas.orValue(0)")

        def names_fit(job: dict[str, Any]) -> bool:
            spec = job["spec"]
            sizes = [spec[part].get(f"{bound}-instance", 0) for part, bound in counts]
            return name_fits(job, "trainer", max(*sizes, spec["trainer"].get("replicas", 0)))

        trainers = ".status.replicaStatuses.Trainer"
        fits = name_fits_cel("'trainer'", "count")
        return [
            *super().crd_markers(),
            Column("Phase", ".status.phase"),
            ShortName("tj"),
            Scale(".spec.trainer.replicas", f"{trainers}.active", f"{trainers}.selector"),
            Rule("has(self.spec)", "must be given, with trainer", on="create", field=".spec"),
            Rule(
                f"!has(self.spec) || [{', '.join(in_cel)}].all(count, {fits})",
                f"<name>-trainer-<last index> may have at most {MAX_NAME_LENGTH} characters: "
                "shorten the name",
                names_fit,
                on="create",
                field=".metadata.name",
            ),
        ]


def _count_cel(spec: str, part: str, bound: str) -> str:
    return f"{spec}.?{part}.?{bound}__dash__instance.orValue(0)"
