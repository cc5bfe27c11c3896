"""Labels and annotations. Those under `training.kubeflow.org` are what existing tools select on."""

OPERATOR_NAME = "training.kubeflow.org/operator-name"
JOB_NAME = "training.kubeflow.org/job-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"
ATTEMPT = "trainop/attempt"

SIDECAR_GRACE = "trainop/sidecar-grace-seconds"
WAIT_FOR_MASTER = "trainop/wait-for-master"
MEET_AT_WORKER_0 = "trainop/meet-at-worker-0"
GANG_SCHEDULING = "trainop/gang-scheduling"
AUTOSCALE = "trainop/autoscale"
CANCEL = "trainop/cancel"
AVOIDS_NODES = "trainop/avoids-nodes"
TEMPLATE_HASH = "trainop/template-hash"
MASTER_ADDRESS = "trainop/master-address"
"""On a worker that was created before its master had an address. It is empty until then."""
MASTER_HOST = "trainop/master-host"
"""On a worker of a recreated gang: its `MASTER_ADDR`, which is a name until the master runs."""
SHARED_SERVICE = "trainop/shared-service"
"""As an annotation it asks for one service for the whole job. As a label it marks the children."""
RUN_POLICY = "trainop/run-policy"
SSH_SECRET = "trainop/ssh-secret"
WAIT_FOR_WORKERS = "trainop/wait-for-workers"

# On a pod that restarts in place.
SUPERVISOR = "trainop/supervisor"
SUPERVISOR_HOOK = "trainop/supervisor-hook"
ORDER = "trainop/order"
REPORT_PORT = "trainop/report-port"
SPEC_HASH = "trainop/spec-hash"
JOINED = "trainop/joined"
"""The pod replaced one of a gang that kept its others, so DNS may still have its old address."""

OF_SUPERVISED_PODS = (SUPERVISOR, SUPERVISOR_HOOK, ORDER, REPORT_PORT, SPEC_HASH, JOINED)

CODE_OF = "trainop/code-of"
"""A label on a ConfigMap, which names the job that is to own it."""
WORK_FOLDER = "/trainop/work"
"""Where the pods of a submitted script have their copy of its code."""

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"

ANY_JOB = {OPERATOR_NAME: None}
"""Selects the children of every kind of job, so that all kinds share one watch."""
