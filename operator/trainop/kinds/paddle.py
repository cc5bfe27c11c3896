"""PaddleJob: collective Workers, or Workers with Masters as their parameter servers."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubeloop import Event
from trainop.jobs import Environment, Kind, Replica, ResolvedJob
from trainop_api import PaddleJob

Resolved = ResolvedJob[PaddleJob]


class Paddle(Kind[PaddleJob]):
    model = PaddleJob
    framework = "paddle"
    roles = ("Master", "Worker")
    container = "paddle"
    port = ("master", 36543)
    restart_policy = "OnFailure"

    def env(self, job: Resolved, replica: Replica) -> Environment:
        leading = job.leading_role or replica.role
        env: dict[str, str | Mapping[str, Any]] = {
            "PYTHONUNBUFFERED": "1",
            "PADDLE_JOB_ID": job.name,
            "PADDLE_NNODES": str(job.size),
        }
        if replica.role is leading and replica.index == 0:
            # Paddle's launcher acts as the master only if PADDLE_MASTER has its own IP.
            env["POD_IP_DUMMY"] = {"fieldRef": {"fieldPath": "status.podIP"}}
            env["PADDLE_MASTER"] = f"$(POD_IP_DUMMY):{leading.port}"
        else:
            env["PADDLE_MASTER"] = f"{job.host(leading.name, 0)}:{leading.port}"
        if leading.name == "Master":
            env["PADDLE_SERVER_NUM" if replica.role is leading else "PADDLE_TRAINER_NUM"] = "1"
        return env

    def is_leader(self, job: Resolved, replica: Replica) -> bool:
        return replica.role.name == "Master" or super().is_leader(job, replica)

    def warnings(self, job: Resolved) -> Iterator[Event]:
        if job.stored.spec.elastic_policy is not None:
            message = "spec.elasticPolicy has no effect on a PaddleJob"
            yield Event("IgnoredField", message, warning=True)
