"""JAXJob: Workers, of which the first is the coordinator."""

from trainop.jobs import Environment, Kind, Replica, ResolvedJob
from trainop_api import JAXJob


class JAX(Kind[JAXJob]):
    model = JAXJob
    framework = "jax"
    roles = ("Worker",)
    container = "jax"
    port = ("jaxjob-port", 6666)

    def env(self, job: ResolvedJob[JAXJob], replica: Replica) -> Environment:
        return {
            "PYTHONUNBUFFERED": "1",
            "COORDINATOR_PORT": str(replica.role.port),
            "COORDINATOR_ADDRESS": job.host(replica.role.name, 0),
            "NUM_PROCESSES": str(job.size),
            "PROCESS_ID": str(replica.index),
        }
