apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: trainop
spec:
  groups:
    - name: trainop
      rules:
        - alert: TrainopNoLeader
          expr: absent(leader_election_master_status{job="trainop"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of trainop leads, so no job starts, restarts or finishes.
            description: Running pods are not affected. Read the operator's log and its Lease.
        - alert: TrainopReconcilesFail
          expr: |
            sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="trainop"}[10m]))
              / sum by (controller) (rate(controller_runtime_reconcile_total{job="trainop"}[10m])) > 0.2
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over a fifth of the reconciles of {{ $labels.controller }} fail.
            description: The operator's log names each job and its error.
        - alert: TrainopCrdOutdated
          expr: max by (crd) (trainop_crd_outdated{job="trainop"}) == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The CRD {{ $labels.crd }} is not trainop's, so its jobs are not reconciled.
            description: Running pods are not affected. Apply `python -m operator crd` again.
        - alert: TrainopFallsBehind
          expr: |
            histogram_quantile(0.9, sum by (controller, le)
              (rate(workqueue_queue_duration_seconds_bucket{job="trainop"}[10m]))) > 30
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Jobs wait over 30 s for a worker of {{ $labels.controller }}.
            description: Raise --controller-threads, drop --kube-api-qps, or look for 429 replies.
        - alert: TrainopEventLoopLags
          expr: |
            histogram_quantile(0.99, sum by (instance, le)
              (rate(kubeloop_event_loop_lag_seconds_bucket{job="trainop"}[10m]))) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The event loop of {{ $labels.instance }} runs over 1 s late.
            description: A leader that is 10 s late loses its Lease. Give it more CPU.
        - alert: TrainopJobsStuck
          expr: |
            sum by (job_namespace, reason) (trainop_jobs_waiting{job="trainop",
              reason=~"InvalidSpec|NameTaken|PodRefused|ReconcileFailing|ImagePullBackOff|ContainerConfigError|PodTerminating"}) > 0
          for: 30m
          labels: {severity: info}
          annotations:
            summary: Jobs in {{ $labels.job_namespace }} are held back by {{ $labels.reason }}.
            description: Waiting is unlikely to fix this. `kubectl trainop describe JOB` says what to try.
        # `increase` misses the first count of a new series, so such a series is taken whole.
        - alert: TrainopJobsFailed
          expr: |
            sum by (job_namespace) (
              (training_operator_jobs_failed_total{job="trainop"}
                unless training_operator_jobs_failed_total{job="trainop"} offset 30m)
              or increase(training_operator_jobs_failed_total{job="trainop"}[30m])) > 0
          labels: {severity: info}
          annotations:
            summary: Jobs in {{ $labels.job_namespace }} have failed in the last 30 minutes.
            description: "`kubectl trainop list -n {{ $labels.job_namespace }} --state failed` names them."
        - alert: TrainopAcceleratorsWasted
          expr: |
            sum by (job_namespace, resource)
              (rate(trainop_accelerator_seconds_total{job="trainop", activity!="Training"}[1h])) >= 1
            and
            sum by (job_namespace, resource)
              (rate(trainop_accelerator_seconds_total{job="trainop", activity!="Training"}[1h]))
              / sum by (job_namespace, resource) (rate(trainop_accelerator_seconds_total{job="trainop"}[1h])) > 0.25
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: >-
              Jobs in {{ $labels.job_namespace }} have held {{ $value | printf "%.0f" }} {{ $labels.resource }}
              without training, on average over the last hour.
            description: "`kubectl trainop top -n {{ $labels.job_namespace }}` names them, the worst first."
        # The other categories are the program's own faults, or the scheduler's doing.
        - alert: TrainopNodeIncidentsRecur
          expr: |
            sum by (job_node) (
              (trainop_node_incidents_total{job="trainop", category=~"GPUFault|LostNode|LostPeer|DiskFull|Signal|Unknown"}
                unless trainop_node_incidents_total{job="trainop"} offset 6h)
              or increase(trainop_node_incidents_total{job="trainop", category=~"GPUFault|LostNode|LostPeer|DiskFull|Signal|Unknown"}[6h])) >= 3
          labels: {severity: warning}
          annotations:
            summary: Three or more incidents began on {{ $labels.job_node }} in the last 6 hours.
            description: If they are not all of one job, cordon the node and have it checked.
