# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: restarted-gang, generation: 1}
  spec:
    pytorchReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - {image: 'trainer:1', name: pytorch}
      Worker:
        replicas: 1
        template:
          spec:
            containers:
            - {image: 'trainer:1', name: pytorch}
    runPolicy:
      backoffLimit: 5
      failurePolicy:
        avoidNodeAfterFailures: 3
        restartScope: Gang
        rules:
        - action: FailJob
          onExitCodes:
            operator: In
            values: [42]
        startupTimeoutSeconds: 3600
      suspend: false
  status:
    attempt:
      cameUp: true
      number: 1
      roles:
        Master: {replicas: 1, started: '0'}
        Worker: {replicas: 1, started: '0'}
      steadySince: '2026-12-27T07:42:52Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        restarted-gang is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:51Z', lastUpdateTime: '2026-12-27T07:42:51Z', message: PyTorchJob
        restarted-gang is running., reason: PyTorchJobRunning, status: 'True', type: Running}
    countedRestarts: 1
    lastFailure: {container: pytorch, exitCode: 1, message: CUDA error, node: node-1, pod: restarted-gang-worker-0,
      reason: Error, time: '2026-12-27T07:42:49Z'}
    nodeFailures:
    - {failures: 1, node: node-1}
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Master: {active: 1, selector: 'training.kubeflow.org/job-name=restarted-gang,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master'}
      Worker: {active: 1, selector: 'training.kubeflow.org/job-name=restarted-gang,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker'}
    restartDelay: {streak: 1, until: '2026-12-27T07:42:51.674360Z'}
    restarts: 1
    startTime: '2026-12-27T07:42:49Z'
    wantedReplicas: 2
pods:
- metadata:
    name: restarted-gang-master-0
    labels: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master, trainop/attempt: '1'}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-gang, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: pytorch
      image: trainer:1
      ports:
      - {name: pytorchjob-port, containerPort: 23456, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: MASTER_PORT, value: '23456'}
      - {name: PET_MASTER_PORT, value: '23456'}
      - {name: MASTER_ADDR, value: restarted-gang-master-0}
      - {name: PET_MASTER_ADDR, value: restarted-gang-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '0'}
      - {name: PET_NODE_RANK, value: '0'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      - {name: TRAINOP_ATTEMPT, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pytorch
      state:
        running: {startedAt: '2026-12-27T07:42:51Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: restarted-gang-worker-0
    labels: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker, trainop/attempt: '1'}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-gang, controller: true, blockOwnerDeletion: true}
  spec:
    initContainers:
    - name: init-pytorch
      image: alpine:3.10
      command: [sh, -c, "for _ in `seq \"$2\"`; do\n  if getent hosts \"$1\" || nslookup \"$1\"; then\
          \ exit 0; fi\n  echo waiting for master\n  sleep 2\ndone\necho \"gave up waiting for $1: its\
          \ name did not resolve in $2 tries\" | tee /dev/termination-log\nexit 1\n", init-pytorch, restarted-gang-master-0,
        '100']
      resources:
        limits: {cpu: 100m, memory: 20Mi}
        requests: {cpu: 50m, memory: 10Mi}
      terminationMessagePolicy: File
      imagePullPolicy: IfNotPresent
      securityContext:
        capabilities:
          drop: [ALL]
        runAsUser: 65534
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        seccompProfile: {type: RuntimeDefault}
    containers:
    - name: pytorch
      image: trainer:1
      ports:
      - {name: pytorchjob-port, containerPort: 23456, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: MASTER_PORT, value: '23456'}
      - {name: PET_MASTER_PORT, value: '23456'}
      - {name: MASTER_ADDR, value: restarted-gang-master-0}
      - {name: PET_MASTER_ADDR, value: restarted-gang-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '1'}
      - {name: PET_NODE_RANK, value: '1'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      - {name: TRAINOP_ATTEMPT, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pytorch
      state:
        running: {startedAt: '2026-12-27T07:42:51Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: Burstable
services:
- metadata:
    name: restarted-gang-master-0
    labels: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-gang, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: restarted-gang-worker-0
    labels: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-gang, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: restarted-gang, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
