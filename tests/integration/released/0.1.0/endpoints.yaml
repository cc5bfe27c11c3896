# Recorded from release 0.1.0 by record.py. Never edit it.
routes:
  'metrics: GET /metrics': 200 text/plain
  'health: GET /healthz': 200 text/plain
  'health: GET /readyz': 200 text/plain
  'webhooks: POST /set-defaults.v1.configmaps.core': 200 application/json
  'webhooks: POST /check-size.v1.configmaps.core': 200 application/json
metrics:
  controller_runtime_active_workers: gauge {controller}
  controller_runtime_max_concurrent_reconciles: gauge {controller}
  controller_runtime_reconcile_errors_total: counter {controller}
  controller_runtime_reconcile_panics_total: counter {controller}
  controller_runtime_reconcile_time_seconds: histogram {controller}
  controller_runtime_reconcile_timeouts_total: counter {controller}
  controller_runtime_reconcile_total: counter {controller, result}
  controller_runtime_terminal_reconcile_errors_total: counter {controller}
  controller_runtime_webhook_latency_seconds: histogram {webhook}
  controller_runtime_webhook_requests_in_flight: gauge {webhook}
  controller_runtime_webhook_requests_total: counter {code, webhook}
  kubeloop_event_loop_lag_seconds: histogram {}
  leader_election_master_status: gauge {name}
  process_cpu_seconds_total: counter {}
  process_max_fds: gauge {}
  process_open_fds: gauge {}
  process_resident_memory_bytes: gauge {}
  process_start_time_seconds: gauge {}
  process_virtual_memory_bytes: gauge {}
  rest_client_requests_total: counter {code, host, method}
  training_operator_jobs_created_total: counter {framework, job_namespace}
  training_operator_jobs_deleted_total: counter {framework, job_namespace}
  training_operator_jobs_failed_total: counter {framework, job_namespace}
  training_operator_jobs_restarted_total: counter {framework, job_namespace}
  training_operator_jobs_successful_total: counter {framework, job_namespace}
  trainop_job_time_to_running_seconds: histogram {framework}
  trainop_jobs: gauge {framework, job_namespace, state}
  trainop_jobs_waiting: gauge {framework, job_namespace, reason}
  workqueue_adds_total: counter {controller, name}
  workqueue_depth: gauge {controller, name, priority}
  workqueue_longest_running_processor_seconds: gauge {controller, name}
  workqueue_queue_duration_seconds: histogram {controller, name}
  workqueue_retries_total: counter {controller, name}
  workqueue_unfinished_work_seconds: gauge {controller, name}
  workqueue_work_duration_seconds: histogram {controller, name}
label values:
  controller: [genericjob-controller, jaxjob-controller, paddlejob-controller, pytorchjob-controller,
    tfjob-controller, trainingjob-controller, xgboostjob-controller]
  framework: [edl, generic, jax, paddle, pytorch, tensorflow, xgboost]
  result: [error, requeue, requeue_after, success]
  state: [Created, Failed, Restarting, Running, Succeeded, Suspended]
