# Recorded from release 0.1.0 by record.py. Never edit it.
kubeloop.AlreadyExists:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.ApiError:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
  attributes: [advice, causes, code, message, reason]
kubeloop.Body: {}
kubeloop.Cache:
  call: def (client, model, selection, namespaces=())
  attributes: [model, selection, store, synced, watches]
  methods:
    all: def ()
    get: def (key)
    index: def (values_of)
    look_up: async def (key)
    on_change: def (listener)
    run: async def ()
    sync: async def (*, patient=True)
    watch_of: def (key)
kubeloop.Client:
  call: def (transport)
  attributes: [is_online, namespace, server, transport]
  methods:
    apply: async def (model, body, *, field_manager='kubeloop', force=True)
    connect: def (kubeconfig=None, context=None, *, max_in_flight=64, qps=None, burst=None, timeout=30.0,
      user_agent='kubeloop')
    create: async def (model, body, namespace='', *, dry_run=False)
    delete: async def (model, name, namespace='', *, uid=None, grace_seconds=None, propagation=None)
    discover: async def (api_version, kind)
    get: async def (model, name, namespace='', subresource=None)
    list: async def (model, namespace='', labels=None, fields=None)
    logs: def (name, namespace='', container=None, *, follow=False, previous=False, timestamps=False,
      since_time=None, tail_lines=None, limit_bytes=None)
    offline: def ()
    patch: async def (model, name, patch, namespace='', subresource=None, type='merge')
    replace: async def (model, body, subresource=None)
    request: async def (method, path, params=None, body=None, content_type='application/json')
    serves: async def (model)
kubeloop.Column:
  call: def (name, json_path, type='string', wide=False)
  attributes: [json_path, name, type, wide]
kubeloop.Condition:
  bases: [kubeloop.Model]
  call: def (*, type, status, reason='', message='', observed_generation=None, last_transition_time=None)
  attributes: [last_transition_time, message, observed_generation, reason, status, type]
kubeloop.Conditions: {}
kubeloop.ConfigError:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (*args)
kubeloop.Conflict:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Controller:
  call: def (manager, cache, *, name, workers, when, timeout)
  attributes: [backlog, cache, load, name, queue]
  methods:
    enqueue: def (key, after=0.0, *, urgent=True)
    finalizer: def (name)
    owner_of: def (child)
    owns: def (model, *, labels=None, when=None, verbs=...)
    reconciler: def (reconcile)
    record: def (obj, event)
    run: async def ()
    set_status: async def (obj, status, events=())
    undecodable: def (report)
    watches: def (model, *, to, labels=None, fields=None, when=None)
kubeloop.Denied:
  bases: [builtins.Exception]
  call: def (*args)
kubeloop.Event:
  call: def (reason, message, warning=False)
  attributes: [message, reason, warning]
kubeloop.Expired:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Fields: {}
kubeloop.Forbidden:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Index:
  call: def (values_of)
  methods:
    get: def (value)
kubeloop.Int32: {}
kubeloop.Int64: {}
kubeloop.IntOrString: {}
kubeloop.Invalid:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Key:
  bases: [builtins.tuple]
  call: def (namespace, name)
  attributes: [name, namespace]
kubeloop.Keywords:
  call: def (keywords=None, /, *, at='', **named)
  attributes: [at, keywords]
kubeloop.KubeError:
  bases: [builtins.Exception]
  call: def (*args)
kubeloop.LeaderElection:
  call: def (*, name, namespace='', identity=..., duration=15, renew_deadline=10.0, retry=2.0)
  attributes: [duration, identity, name, namespace, renew_deadline, retry]
  methods:
    rules: def ()
kubeloop.Manager:
  call: def (client, *, namespaces=(), election=None, metrics_address=None, health_address=None, drain_seconds=20.0)
  attributes: [client, is_leader, metrics, namespaces, ports, ready, recorder, registry, webhooks]
  methods:
    cache: def (model, *, labels=None, fields=None, all_namespaces=False)
    caches_of: def (resource)
    controller: def (model, *, name=None, workers=16, labels=None, when=None, timeout=None)
    needs: def (model, *verbs, subresource=None)
    now: def ()
    rules: def (*, cluster_wide=None)
    run: async def (stop=None)
    running: def ()
    synced: async def ()
    task: def (work, *, every=None, leader_only=True)
    when_served: def (model, setup)
kubeloop.Marker: {}
kubeloop.Model:
  methods:
    to_wire: def ()
kubeloop.NotFound:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.NotLeader:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (*args)
kubeloop.NotServed:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (api_version, kind)
  attributes: [api_version, kind]
  methods:
    of: def (resource)
kubeloop.ObjectMeta:
  call: def (*, name='', namespace='', uid='', resource_version='', generation=0, labels=..., annotations=...,
    owner_references=(), finalizers=(), creation_timestamp=None, deletion_timestamp=None, deletion_grace_period_seconds=None)
  attributes: [annotations, controller, creation_timestamp, deletion_grace_period_seconds, deletion_timestamp,
    finalizers, generation, labels, name, namespace, owner_references, resource_version, uid]
kubeloop.Owned:
  call: def (client, cache, owners, field_manager)
  attributes: [cache]
  methods:
    apply: async def (body, *, owner)
    create: async def (body, *, owner)
    delete: async def (child, *, grace_seconds=None)
    of: def (owner)
    patch: async def (child, patch)
kubeloop.OwnerReference:
  call: def (*, api_version, kind, name, uid, controller=False, block_owner_deletion=False)
  attributes: [api_version, block_owner_deletion, controller, kind, name, uid]
kubeloop.Predicate: {}
kubeloop.Quantity: {}
kubeloop.Requeue:
  call: def (after=0.0)
  attributes: [after]
kubeloop.Resource:
  bases: [kubeloop.Model]
  call: def (*, metadata=...)
  attributes: [key, metadata, resource_type, terminating]
  methods:
    __init_subclass__: def (*, group=..., version=..., plural=..., kind=..., namespaced=..., **options)
    controls: def (child)
    owner_reference: def ()
kubeloop.ResourceType:
  call: def (group, version, kind, plural, namespaced=True)
  attributes: [api_version, group, kind, namespaced, plural, version]
kubeloop.Review:
  call: def (operation, object, old, user, groups, dry_run, warnings)
  attributes: [dry_run, groups, object, old, operation, user, warnings]
kubeloop.Rule:
  call: def (cel, message, check=None, *, on='write', at='', field='')
  attributes: [at, cel, check, field, message, 'on']
kubeloop.Scale:
  call: def (spec_replicas, status_replicas, selector=None)
  attributes: [selector, spec_replicas, status_replicas]
kubeloop.SchemaError:
  bases: [builtins.Exception]
  call: def (*args)
kubeloop.SchemaOf:
  call: def (model)
  attributes: [model]
kubeloop.Selector: {}
kubeloop.ShortName:
  call: def (name)
  attributes: [name]
kubeloop.Terminal:
  bases: [builtins.Exception]
  call: def (*args)
kubeloop.Time: {}
kubeloop.TooManyRequests:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Unauthorized:
  bases: [kubeloop.ApiError, kubeloop.KubeError, builtins.Exception]
  call: def (message, *, code=0, reason='', causes=())
kubeloop.Undecodable:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (metadata, error)
  attributes: [key, metadata]
kubeloop.Unreachable:
  bases: [kubeloop.KubeError, builtins.Exception]
  call: def (*args)
kubeloop.Untyped:
  bases: [kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=...)
  methods:
    __getitem__: def (field)
    get: def (field, default=None)
kubeloop.Violation:
  bases: [builtins.tuple]
  call: def (field, message)
  attributes: [field, message]
kubeloop.Webhooks:
  call: def (metrics, namespaces, ready)
  attributes: [address, certificates, hooks]
  methods:
    configurations: def (name, at, ca_bundle=...)
    mutate: def (model, *, operations=..., fail_open=False)
    serving: def ()
    validate: def (model, *, operations=..., fail_open=False)
kubeloop.compact:
  call: def (cls)
kubeloop.configure_logging:
  call: def (level=20, *, format=None, stream=None)
kubeloop.crd:
  call: def (model, *other_versions)
kubeloop.find_condition:
  call: def (conditions, type)
kubeloop.for_each:
  call: async def (items, act, *, at_once=32, give_up=False)
kubeloop.generation_changed:
  call: def (old, new)
kubeloop.merge_rules:
  call: def (rules)
kubeloop.parse_quantity:
  call: def (quantity)
kubeloop.run:
  call: def (main)
kubeloop.schema:
  call: def (model)
kubeloop.set_condition:
  call: def (conditions, condition, now)
kubeloop.violations:
  call: def (obj)
kubeloop.envtest.Answer:
  call: def (code, retry_after=None)
  attributes: [code, retry_after]
  methods:
    status: def ()
kubeloop.envtest.Binaries:
  call: def (folder)
  attributes: [api_server, etcd, folder, kubectl, scheduler]
  methods:
    missing: def ()
kubeloop.envtest.ControlPlane:
  call: def (*, scheduler=False, api_server_flags=(), progress=...)
  attributes: [binaries, certificates, client, folder, kubeconfig, token, url]
  methods:
    __aenter__: async def ()
    __aexit__: async def (*_)
    install_crds: async def (*crds)
    kubectl: async def (*arguments, input=None, check=True)
    restart_api_server: async def ()
    service_account_kubeconfig: async def (name, namespace)
    service_account_token: async def (name, namespace)
    write_kubeconfig: def (*, user=None, namespace='default', server=None)
kubeloop.envtest.Delay:
  call: def (seconds)
  attributes: [seconds]
kubeloop.envtest.Drop: {}
kubeloop.envtest.EnvtestError:
  bases: [builtins.Exception]
  call: def (*args)
kubeloop.envtest.Expire: {}
kubeloop.envtest.FaultProxy:
  call: def (control_plane)
  attributes: [kubeconfig, requests, url, watch_lag]
  methods:
    __aenter__: async def ()
    __aexit__: async def (*_)
    drop_followed_logs: def ()
    holding_watches: def (when=...)
    inject: def (fault, when=..., *, times=1)
    interrupt_watches: def (fault, when=...)
    watches: def (when=...)
kubeloop.envtest.Hang: {}
kubeloop.envtest.LoseReply: {}
kubeloop.envtest.Process:
  call: def (tether, orders)
  attributes: [output, pid, running]
  methods:
    send_signal: def (number)
    start: def (command, *, log=None, env=None, cwd=None, scratch=None)
    stop: async def (grace_seconds=0)
    wait: async def ()
kubeloop.envtest.Request:
  call: def (method, path, query, user_agent, body, status=None, fault=None)
  attributes: [body, fault, is_watch, is_write, method, path, query, resource, status, user_agent]
kubeloop.envtest.eventually:
  call: async def (check, timeout=30)
kubeloop.envtest.find_binaries:
  call: async def (progress=...)
kubeloop.envtest.reserved_port:
  call: def ()
kubeloop.envtest.running_with_webhooks:
  call: def (manager, control_plane)
trainop_api.Attempt:
  bases: [kubeloop.Model]
  call: def (*, number=None, draining=None, starting_since=None, paused_since=None, came_up=None, steady_since=None,
    first_logged_by=None, incident=None, roles=None)
  attributes: [came_up, draining, first_logged_by, incident, number, paused_since, roles, starting_since,
    steady_since]
trainop_api.Casualty:
  bases: [kubeloop.Model]
  call: def (*, role, index, failure, disrupted, action)
  attributes: [action, disrupted, failure, index, role]
trainop_api.EDLMaster:
  bases: [trainop_api.EDLPart, kubeloop.Model]
  call: def (*, resources=None, replica_spec=None, etcd_endpoint=None)
  attributes: [etcd_endpoint]
trainop_api.EDLPServer:
  bases: [trainop_api.EDLPart, kubeloop.Model]
  call: def (*, resources=None, replica_spec=None, min_instance=None, max_instance=None)
  attributes: [max_instance, min_instance]
trainop_api.EDLPart:
  bases: [kubeloop.Model]
  call: def (*, resources=None, replica_spec=None)
  attributes: [replica_spec, resources]
trainop_api.EDLTrainer:
  bases: [trainop_api.EDLPart, kubeloop.Model]
  call: def (*, resources=None, replica_spec=None, entrypoint=None, workspace=None, min_instance=None,
    max_instance=None, replicas=None, etcd_endpoint=None, passes=None)
  attributes: [entrypoint, etcd_endpoint, max_instance, min_instance, passes, replicas, workspace]
trainop_api.ElasticPolicy:
  bases: [kubeloop.Model]
  call: def (*, min_replicas=None, max_replicas=None, rdzv_backend=None, rdzv_host=None, rdzv_port=None,
    rdzv_id=None, rdzv_conf=None, standalone=None, n_proc_per_node=None, max_restarts=None, metrics=None)
  attributes: [max_replicas, max_restarts, metrics, min_replicas, n_proc_per_node, rdzv_backend, rdzv_conf,
    rdzv_host, rdzv_id, rdzv_port, standalone]
trainop_api.Failure:
  bases: [kubeloop.Model]
  call: def (*, pod=None, node=None, container=None, exit_code=None, reason='', message=None, time=None)
  attributes: [container, exit_code, message, node, pod, reason, time]
trainop_api.FailurePolicy:
  bases: [kubeloop.Model]
  call: def (*, restart_scope=None, rules=None, startup_timeout_seconds=None, stall_timeout_seconds=None,
    stall_log_text=None, force_delete_after_seconds=None, avoid_node_after_failures=None)
  attributes: [avoid_node_after_failures, force_delete_after_seconds, restart_scope, rules, stall_log_text,
    stall_timeout_seconds, startup_timeout_seconds]
trainop_api.FailureRule:
  bases: [kubeloop.Model]
  call: def (*, action, on_exit_codes=None, on_pod_conditions=None)
  attributes: [action, on_exit_codes, on_pod_conditions]
  methods:
    crd_markers: def ()
trainop_api.GenericJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.GenericJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., replica_specs=..., success_policy=None)
  attributes: [replica_specs, success_policy]
trainop_api.Incident:
  bases: [kubeloop.Model]
  call: def (*, judge_at, cause)
  attributes: [cause, judge_at]
trainop_api.JAXJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.JAXJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., jax_replica_specs=...)
  attributes: [jax_replica_specs]
trainop_api.Job:
  bases: [kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
  attributes: [replica_specs, run_policy, spec, status]
  methods:
    crd_markers: def ()
    replica_key: def ()
    scale_role: def (role)
trainop_api.JobCondition:
  bases: [kubeloop.Model]
  call: def (*, type, status, reason=None, message=None, last_update_time=None, last_transition_time=None)
  attributes: [last_transition_time, last_update_time, message, reason, status, type]
trainop_api.JobSpec:
  bases: [kubeloop.Model]
  call: def (*, run_policy=...)
  attributes: [run_policy]
  methods:
    crd_markers: def ()
    replica_field: def ()
    replica_key: def ()
trainop_api.JobStatus:
  bases: [kubeloop.Model]
  call: def (*, conditions=..., replica_statuses=None, start_time=None, completion_time=None, last_reconcile_time=None,
    observed_generation=None, ready=None, ready_replicas=None, wanted_replicas=None, restarts=None, counted_restarts=None,
    waiting=None, last_failure=None, defaults=None, attempt=None, restart_delay=None, node_failures=None)
  attributes: [attempt, completion_time, conditions, counted_restarts, defaults, ending, last_failure,
    last_reconcile_time, node_failures, observed_generation, ready, ready_replicas, replica_statuses,
    restart_delay, restarts, start_time, state, waiting, wanted_replicas]
  methods:
    holds: def (condition)
trainop_api.MANAGED_BY_MULTIKUEUE:
  value: kueue.x-k8s.io/multikueue
trainop_api.MANAGED_BY_OPERATOR:
  value: kubeflow.org/training-operator
trainop_api.NodeFailures:
  bases: [kubeloop.Model]
  call: def (*, node, failures)
  attributes: [failures, node]
trainop_api.OnExitCodes:
  bases: [kubeloop.Model]
  call: def (*, container_name=None, operator, values)
  attributes: [container_name, operator, values]
  methods:
    crd_markers: def ()
trainop_api.OnPodCondition:
  bases: [kubeloop.Model]
  call: def (*, type, status='True')
  attributes: [status, type]
trainop_api.PaddleElasticPolicy:
  bases: [kubeloop.Model]
  call: def (*, min_replicas=None, max_replicas=None, max_restarts=None, metrics=None)
  attributes: [max_replicas, max_restarts, metrics, min_replicas]
trainop_api.PaddleJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.PaddleJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., paddle_replica_specs=..., elastic_policy=None)
  attributes: [elastic_policy, paddle_replica_specs]
trainop_api.PyTorchJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.PyTorchJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., pytorch_replica_specs=..., nproc_per_node=None, elastic_policy=None)
  attributes: [elastic_policy, nproc_per_node, pytorch_replica_specs]
trainop_api.RdzvConf:
  bases: [kubeloop.Model]
  call: def (*, key='', value='')
  attributes: [key, value]
trainop_api.ReplicaSpec:
  bases: [kubeloop.Model]
  call: def (*, replicas=None, restart_policy=None, template=...)
  attributes: [replicas, restart_policy, template]
  methods:
    crd_markers: def ()
trainop_api.ReplicaSpecs: {}
trainop_api.ReplicaStatus:
  bases: [kubeloop.Model]
  call: def (*, active=None, succeeded=None, failed=None, selector=None, label_selector=None)
  attributes: [active, failed, label_selector, selector, succeeded]
trainop_api.RestartDelay:
  bases: [kubeloop.Model]
  call: def (*, streak, until)
  attributes: [streak, until]
trainop_api.RoleRecord:
  bases: [kubeloop.Model]
  call: def (*, replicas=None, started=None, succeeded=None, abandoned=None, replacing=None, recovering=None,
    container_restarts=None)
  attributes: [abandoned, container_restarts, recovering, replacing, replicas, started, succeeded]
trainop_api.RunPolicy:
  bases: [kubeloop.Model]
  call: def (*, clean_pod_policy=None, ttl_seconds_after_finished=None, active_deadline_seconds=None,
    backoff_limit=None, suspend=False, managed_by=None, scheduling_policy=None, failure_policy=None)
  attributes: [active_deadline_seconds, backoff_limit, clean_pod_policy, failure_policy, managed_by, scheduling_policy,
    suspend, ttl_seconds_after_finished]
  methods:
    crd_markers: def ()
trainop_api.RunPolicyDefaults:
  bases: [kubeloop.Model]
  call: def (*, clean_pod_policy=None, ttl_seconds_after_finished=None, active_deadline_seconds=None,
    backoff_limit=None, scheduling_policy=None, failure_policy=None)
  attributes: [active_deadline_seconds, backoff_limit, clean_pod_policy, failure_policy, scheduling_policy,
    ttl_seconds_after_finished]
trainop_api.SchedulingPolicy:
  bases: [kubeloop.Model]
  call: def (*, min_available=None, queue=None, min_resources=None, priority_class=None, schedule_timeout_seconds=None)
  attributes: [min_available, min_resources, priority_class, queue, schedule_timeout_seconds]
trainop_api.SuccessPolicy:
  bases: [kubeloop.Model]
  call: def (*, operator='Any', roles=())
  attributes: [operator, roles]
trainop_api.TFJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.TFJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., tf_replica_specs=..., success_policy=None, enable_dynamic_worker=None)
  attributes: [enable_dynamic_worker, success_policy, tf_replica_specs]
trainop_api.TrainingJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.TrainingJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., image=None, port=None, ports_num=None, ports_num_for_sparse=None, passes=None,
    fault_tolerant=None, host_network=None, volumes=None, volume_mounts=None, master=..., pserver=...,
    trainer=...)
  attributes: [fault_tolerant, host_network, image, master, passes, port, ports_num, ports_num_for_sparse,
    pserver, trainer, volume_mounts, volumes]
trainop_api.TrainingJobStatus:
  bases: [trainop_api.JobStatus, kubeloop.Model]
  call: def (*, conditions=..., replica_statuses=None, start_time=None, completion_time=None, last_reconcile_time=None,
    observed_generation=None, ready=None, ready_replicas=None, wanted_replicas=None, restarts=None, counted_restarts=None,
    waiting=None, last_failure=None, defaults=None, attempt=None, restart_delay=None, node_failures=None,
    phase=None, reason=None)
  attributes: [phase, reason]
trainop_api.Violation:
  bases: [builtins.tuple]
  call: def (field, message)
  attributes: [field, message]
trainop_api.Waiting:
  bases: [kubeloop.Model]
  call: def (*, reason='', message='', since=None)
  attributes: [message, reason, since]
trainop_api.WaitingReason:
  bases: [builtins.str]
  members:
    INVALID_SPEC: InvalidSpec
    NAME_TAKEN: NameTaken
    POD_REFUSED: PodRefused
    IMAGE_PULL_BACK_OFF: ImagePullBackOff
    CONTAINER_CONFIG_ERROR: ContainerConfigError
    CRASH_LOOP_BACK_OFF: CrashLoopBackOff
    POD_TERMINATING: PodTerminating
    BACK_OFF: BackOff
    QUEUED: Queued
    UNSCHEDULABLE: Unschedulable
    SCHEDULING_GATED: SchedulingGated
    OTHER: Other
trainop_api.XGBoostJob:
  bases: [trainop_api.Job, kubeloop.Resource, kubeloop.Model]
  call: def (*, metadata=..., spec=..., status=...)
trainop_api.XGBoostJobSpec:
  bases: [trainop_api.JobSpec, kubeloop.Model]
  call: def (*, run_policy=..., xgb_replica_specs=...)
  attributes: [xgb_replica_specs]
trainop_api.run_policy_violations:
  call: def (policy)
trainop_api.violations:
  call: def (obj)
trainop.jobs.Blueprint:
  call: def (kind, stored, defaults=None, found_shared=None)
  attributes: [defaults, elasticity, failure_policy, found_shared, host_suffix, judges_incidents, kind,
    leading_role, name, namespace, obstacle, obstacles, policy, restarts_as_gang, roles, shares_service,
    size, stored]
  methods:
    host: def (role, index)
    labels: def (role)
    pod_name: def (role, index)
    replica: def (role, index)
    replicas: def ()
    service_name: def (replica)
    services_of: def (replicas)
trainop.jobs.Elasticity:
  call: def (role, least, most, quorum, metrics=None, autoscale=False, others=0)
  attributes: [autoscale, least, metrics, most, others, quorum, role]
trainop.jobs.Environment: {}
trainop.jobs.Kind:
  attributes: [container, controller_name, env_in_sidecars, framework, has_scale, has_services, model,
    name, on_by_default, port, restart_policy, roles, waits_for_leader]
  methods:
    elasticity: def (job)
    env: def (job, replica)
    has_succeeded: def (job, tally)
    init_containers: def (job, replica)
    is_leader: def (job, replica)
    is_ours: def (job)
    is_running: def (job, tally)
    message: def (job, condition, failed='')
    obstacle: def (job)
    parting_events: def (job)
    present: def (job, status)
    replica_specs: def (job)
    run_policy: def (job)
    tolerates: def (job, role, failed)
    warnings: def (job)
trainop.jobs.Replica:
  bases: [builtins.tuple]
  call: def (role, index, name)
  attributes: [index, name, role]
trainop.jobs.Role:
  call: def (name, label, replicas, restart_policy, template, container, containers, init_containers,
    port, buildable, obstacle)
  attributes: [buildable, container, containers, init_containers, label, name, obstacle, pod_spec, port,
    replicas, restart_policy, template, variables]
trainop.jobs.Settings:
  call: def (default_run_policy=None, failure_logs=True)
  attributes: [default_run_policy, failure_logs]
trainop.jobs.Tally:
  call: def (wanted, active, succeeded, abandoned=0)
  attributes: [abandoned, active, done, succeeded, wanted]
trainop.jobs.build_pod:
  call: def (job, replica, settings, *, attempt=0, avoid=())
trainop.jobs.build_service:
  call: def (job, replica)
trainop.local.LocalCluster:
  call: def (control_plane, node, operator)
  attributes: [client, control_plane, kubeconfig, node, operator]
  methods:
    operator_failure: async def ()
    start: def (kinds=None, *, operator_flags=(), back_off_seconds=10, progress=..., on_line=...)
trainop.local.LocalNode:
  call: def (control_plane, kinds=(), *, back_off_seconds=10, on_line=...)
  methods:
    process: def (pod, container)
    started: def ()
trainop.local.refusals:
  call: def (spec, skipped=())
trainop.scheduling.Scheduling:
  call: def (manager, gang_scheduler_name='', autoscale=False, max_load=0.97, cooldown=60.0)
  methods:
    attach: def (kind, controller)
trainop.cli.main:
  call: def (arguments=None)
trainop.kinds.ENTRY_POINTS:
  value: trainop.kinds
trainop.kinds.all_kinds:
  call: def (master_wait=None)
trainop.kinds.select_kinds:
  call: def (names, master_wait=None)
trainop_api.rules.ANY_ROLES: {}
trainop_api.rules.main_container:
  call: def (name)
trainop_api.rules.required_role:
  call: def (role)
trainop_api.rules.roles:
  call: def (*names)
trainop_api.rules.single_replica:
  call: def (role)
