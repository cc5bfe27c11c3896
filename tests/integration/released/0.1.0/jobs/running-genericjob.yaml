# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: GenericJob
  metadata: {name: running-genericjob, generation: 1}
  spec:
    replicaSpecs:
      Worker:
        replicas: 2
        template:
          spec:
            containers:
            - {image: image, name: kubeflow}
    runPolicy: {suspend: false}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Worker: {replicas: 2, started: 0-1}
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: GenericJob
        running-genericjob is created., reason: GenericJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: GenericJob
        team/running-genericjob is running., reason: GenericJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Worker: {active: 2}
    restarts: 0
    startTime: '2026-12-27T07:42:48Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-genericjob-worker-0
    labels: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/job-role: master,
      training.kubeflow.org/operator-name: genericjob-controller, training.kubeflow.org/replica-index: '0',
      training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: GenericJob, name: running-genericjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: kubeflow
      image: image
      env:
      - {name: TRAINOP_JOB, value: running-genericjob}
      - {name: TRAINOP_ROLE, value: worker}
      - {name: TRAINOP_INDEX, value: '0'}
      - {name: TRAINOP_RANK, value: '0'}
      - {name: TRAINOP_WORLD_SIZE, value: '2'}
      - {name: TRAINOP_ROLES, value: worker}
      - {name: TRAINOP_WORKER_REPLICAS, value: '2'}
      - {name: TRAINOP_WORKER_PATTERN, value: running-genericjob-worker-%d}
      - {name: TRAINOP_WORKER_HOST, value: running-genericjob-worker-0}
      - {name: TRAINOP_WORKER_HOSTS, value: 'running-genericjob-worker-0,running-genericjob-worker-1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: kubeflow
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-genericjob-worker-1
    labels: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/operator-name: genericjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: GenericJob, name: running-genericjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: kubeflow
      image: image
      env:
      - {name: TRAINOP_JOB, value: running-genericjob}
      - {name: TRAINOP_ROLE, value: worker}
      - {name: TRAINOP_INDEX, value: '1'}
      - {name: TRAINOP_RANK, value: '1'}
      - {name: TRAINOP_WORLD_SIZE, value: '2'}
      - {name: TRAINOP_ROLES, value: worker}
      - {name: TRAINOP_WORKER_REPLICAS, value: '2'}
      - {name: TRAINOP_WORKER_PATTERN, value: running-genericjob-worker-%d}
      - {name: TRAINOP_WORKER_HOST, value: running-genericjob-worker-0}
      - {name: TRAINOP_WORKER_HOSTS, value: 'running-genericjob-worker-0,running-genericjob-worker-1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: kubeflow
      state:
        running: {startedAt: '2026-12-27T07:42:49Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
services:
- metadata:
    name: running-genericjob-worker-0
    labels: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/operator-name: genericjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: GenericJob, name: running-genericjob, controller: true, blockOwnerDeletion: true}
  spec:
    selector: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/operator-name: genericjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-genericjob-worker-1
    labels: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/operator-name: genericjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: GenericJob, name: running-genericjob, controller: true, blockOwnerDeletion: true}
  spec:
    selector: {training.kubeflow.org/job-name: running-genericjob, training.kubeflow.org/operator-name: genericjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
