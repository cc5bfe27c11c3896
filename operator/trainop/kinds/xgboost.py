"""XGBoostJob: a Master that runs the tracker, and its Workers."""

from trainop.jobs import Environment, Kind, Replica, ResolvedJob
from trainop_api import XGBoostJob

Resolved = ResolvedJob[XGBoostJob]


class XGBoost(Kind[XGBoostJob]):
    model = XGBoostJob
    framework = "xgboost"
    roles = ("Master", "Worker")
    container = "xgboost"
    port = ("xgboostjob-port", 9999)

    def env(self, job: Resolved, replica: Replica) -> Environment:
        master = job.roles["Master"]
        env = {
            "MASTER_PORT": str(master.port),
            "MASTER_ADDR": job.host("Master", 0),
            "WORLD_SIZE": str(job.size),
            "RANK": str(replica.index + (0 if replica.role is master else master.replicas)),
            "PYTHONUNBUFFERED": "1",
        }
        if (workers := job.roles.get("Worker")) and workers.replicas:
            names = (job.host("Worker", index) for index in range(workers.replicas))
            env |= {"WORKER_PORT": str(workers.port), "WORKER_ADDRS": ",".join(names)}
        return env

    def obstacle(self, job: Resolved) -> str | None:
        return None if "Master" in job.roles else "an XGBoostJob needs a Master role"
