# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: restarted-in-place, generation: 1}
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
    runPolicy: {backoffLimit: 3, suspend: false}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Master: {replicas: 1, started: '0'}
        Worker:
          containerRestarts: {'2': '0'}
          replicas: 1
          started: '0'
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        restarted-in-place is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        restarted-in-place is running., reason: PyTorchJobRunning, status: 'True', type: Running}
    countedRestarts: 2
    lastFailure: {container: pytorch, exitCode: 1, node: node-1, pod: restarted-in-place-worker-0, reason: Error,
      time: '2026-12-27T07:42:49Z'}
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Master: {active: 1, selector: 'training.kubeflow.org/job-name=restarted-in-place,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master'}
      Worker: {active: 1, selector: 'training.kubeflow.org/job-name=restarted-in-place,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 2
    startTime: '2026-12-27T07:42:49Z'
    wantedReplicas: 2
pods:
- metadata:
    name: restarted-in-place-master-0
    labels: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/job-role: master,
      training.kubeflow.org/operator-name: pytorchjob-controller, training.kubeflow.org/replica-index: '0',
      training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-in-place, controller: true, blockOwnerDeletion: true}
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
      - {name: MASTER_ADDR, value: restarted-in-place-master-0}
      - {name: PET_MASTER_ADDR, value: restarted-in-place-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '0'}
      - {name: PET_NODE_RANK, value: '0'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: OnFailure
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pytorch
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: restarted-in-place-worker-0
    labels: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-in-place, controller: true, blockOwnerDeletion: true}
  spec:
    initContainers:
    - name: init-pytorch
      image: alpine:3.10
      command: [sh, -c, "for _ in `seq \"$2\"`; do\n  if getent hosts \"$1\" || nslookup \"$1\"; then\
          \ exit 0; fi\n  echo waiting for master\n  sleep 2\ndone\necho \"gave up waiting for $1: its\
          \ name did not resolve in $2 tries\" | tee /dev/termination-log\nexit 1\n", init-pytorch, restarted-in-place-master-0,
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
      - {name: MASTER_ADDR, value: restarted-in-place-master-0}
      - {name: PET_MASTER_ADDR, value: restarted-in-place-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '1'}
      - {name: PET_NODE_RANK, value: '1'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: OnFailure
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pytorch
      state:
        running: {startedAt: '2026-12-27T07:42:49Z'}
      lastState:
        terminated: {exitCode: 1, reason: Error, startedAt: null, finishedAt: '2026-12-27T07:42:49Z'}
      ready: true
      restartCount: 2
      image: trainer:1
      imageID: ''
    qosClass: Burstable
services:
- metadata:
    name: restarted-in-place-master-0
    labels: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-in-place, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: restarted-in-place-worker-0
    labels: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: restarted-in-place, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: restarted-in-place, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
