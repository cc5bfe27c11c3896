"""A status as release 0.1 stores it. Later releases must open it whole: add cases, edit none."""

from tests.support.jobs import pytorch_job
from trainop_api import PyTorchJob

TIME = "2026-01-01T00:00:00Z"
FAILURE = {
    "pod": "j-worker-1",
    "node": "gpu-7",
    "container": "pytorch",
    "exitCode": 137,
    "reason": "OOMKilled",
    "message": "Killed",
    "time": TIME,
}
STATUS = {
    "conditions": [
        {
            "type": "Created",
            "status": "True",
            "reason": "PyTorchJobCreated",
            "message": "PyTorchJob j is created.",
            "lastUpdateTime": TIME,
            "lastTransitionTime": TIME,
        }
    ],
    "replicaStatuses": {"Worker": {"active": 2, "succeeded": 1, "failed": 1, "selector": "a=b"}},
    "startTime": TIME,
    "completionTime": TIME,
    "observedGeneration": 3,
    "ready": "2/6",
    "readyReplicas": 2,
    "wantedReplicas": 6,
    "restarts": 4,
    "countedRestarts": 3,
    "waiting": {"reason": "BackOff", "message": "restart 2 in a row", "since": TIME},
    "lastFailure": FAILURE,
    "defaults": {"backoffLimit": 9, "failurePolicy": {"restartScope": "Gang"}},
    "attempt": {
        "number": 2,
        "draining": True,
        "startingSince": "2026-01-01T00:00:00.250000Z",
        "pausedSince": TIME,
        "cameUp": True,
        "steadySince": TIME,
        "firstLoggedBy": "j-master-0/pytorch",
        "incident": {
            "judgeAt": TIME,
            "cause": {
                "role": "Worker",
                "index": 1,
                "failure": FAILURE,
                "disrupted": False,
                "action": "Count",
            },
        },
        "roles": {
            "Worker": {
                "replicas": 6,
                "started": "0-1,5",
                "succeeded": "2",
                "abandoned": "3",
                "replacing": "4",
                "recovering": "4",
                "containerRestarts": {"2": "0,5"},
            }
        },
    },
    "restartDelay": {"streak": 2, "until": TIME},
    "nodeFailures": [{"node": "gpu-7", "failures": 2}],
}


def test_a_status_of_release_0_1_opens_whole():
    job = PyTorchJob.model_validate(pytorch_job() | {"status": STATUS})

    assert job.status.to_wire() == STATUS
