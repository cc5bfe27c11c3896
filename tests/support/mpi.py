"""Builds MPIJobs."""

import os
import re

import yaml

from tests.support.jobs import role
from tests.support.local import SAMPLES, by_rank

VERSIONS = ("v2beta1", "v1")
GANG = {"restartScope": "Gang"}

# The first attempt never ends by itself.
SUM_UNTIL_RESTARTED = """
import itertools, os, time
from mpi4py import MPI
world = MPI.COMM_WORLD
for step in itertools.count() if os.environ["TRAINOP_ATTEMPT"] == "0" else range(2):
    total = world.allreduce(world.rank + 1)
    if world.rank == 0:
        print("step", step, "sum", total, flush=True)
    time.sleep(0.2)
"""


def mpi_role(replicas=1, restart=None, container=None, **options):
    return role(replicas, restart, container={"name": "mpi", **(container or {})}, **options)


def mpi_job(
    version="v2beta1",
    name="j",
    *,
    launcher=None,
    worker=None,
    spec=None,
    annotations=None,
    **policy,
):
    """Return a launcher and two workers. Further keywords are its `runPolicy`."""
    roles = {"Launcher": launcher or mpi_role(), "Worker": worker or mpi_role(2)}
    return {
        "apiVersion": f"kubeflow.org/{version}",
        "kind": "MPIJob",
        "metadata": {"name": name, **({"annotations": annotations} if annotations else {})},
        "spec": {"mpiReplicaSpecs": roles, "runPolicy": policy, **(spec or {})},
    }


def sum_sample(version, image="unused", restarts_as_gang=False):
    """Return the sample, whose job is named `sum`. If it restarts as a gang, it needs a restart."""
    job = yaml.safe_load((SAMPLES / "mpi-sum.yaml").read_text())
    job["apiVersion"] = f"kubeflow.org/{version}"
    for each in job["spec"]["mpiReplicaSpecs"].values():
        each["template"]["spec"]["containers"][0]["image"] = image
        each["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        if restarts_as_gang:
            each["restartPolicy"] = "OnFailure"
    if restarts_as_gang:
        job["spec"]["runPolicy"] = {"failurePolicy": GANG}
        launcher_of(job)["command"][1:1] = ["-x", "TRAINOP_ATTEMPT"]
        launcher_of(job)["args"] = [SUM_UNTIL_RESTARTED]
    return job


def with_mpi(mpirun):
    """Return our environment, with the MPI of this `mpirun` for commands and for mpi4py."""
    path = f"{mpirun.parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "MPI4PY_LIBMPI": str(mpirun.parents[1] / "lib")}


def launcher_of(job):
    """Return the launcher's main container."""
    return job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"][0]


def file_of(pod, name):
    """Return the text of a file in the pod's /etc/mpi, as a kubelet would write it."""
    (volume,) = (each for each in pod["spec"]["volumes"] if "downwardAPI" in each)
    (item,) = (each for each in volume["downwardAPI"]["items"] if each["path"] == name)
    return pod["metadata"]["annotations"][item["fieldRef"]["fieldPath"].split("'")[1]]


def printed_by_ranks(output):
    """Like `by_rank`, without the harmless warning that Open MPI gives if its child execs first."""
    return by_rank(re.sub(r"(?m)^.*plm:rsh: Warning: setpgid\(.* failed in parent.*\n", "", output))
