# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: running-pytorchjob, generation: 1}
  spec:
    nprocPerNode: auto
    pytorchReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - image: trainer:1
              name: pytorch
              ports:
              - {containerPort: 29500, name: pytorchjob-port}
              readinessProbe:
                grpc: {port: 50051}
              resources:
                limits: {cpu: 500m}
      Worker:
        replicas: 1
        template:
          spec:
            containers:
            - image: trainer:1
              name: pytorch
              ports:
              - {containerPort: 29500, name: pytorchjob-port}
              readinessProbe:
                grpc: {port: 50051}
              resources:
                limits: {cpu: 500m}
    runPolicy: {suspend: false}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Master: {replicas: 1, started: '0'}
        Worker: {replicas: 1, started: '0'}
      steadySince: '2026-12-27T07:42:48Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:47Z', lastUpdateTime: '2026-12-27T07:42:47Z', message: PyTorchJob
        running-pytorchjob is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: PyTorchJob
        running-pytorchjob is running., reason: PyTorchJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Master: {active: 1, selector: 'training.kubeflow.org/job-name=running-pytorchjob,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master'}
      Worker: {active: 1, selector: 'training.kubeflow.org/job-name=running-pytorchjob,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 0
    startTime: '2026-12-27T07:42:47Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-pytorchjob-master-0
    labels: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/job-role: master,
      training.kubeflow.org/operator-name: pytorchjob-controller, training.kubeflow.org/replica-index: '0',
      training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: running-pytorchjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: pytorch
      image: trainer:1
      ports:
      - {name: pytorchjob-port, containerPort: 29500, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: MASTER_PORT, value: '29500'}
      - {name: PET_MASTER_PORT, value: '29500'}
      - {name: MASTER_ADDR, value: running-pytorchjob-master-0}
      - {name: PET_MASTER_ADDR, value: running-pytorchjob-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '0'}
      - {name: PET_NODE_RANK, value: '0'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      resources:
        limits: {cpu: 500m}
        requests: {cpu: 500m}
      readinessProbe:
        grpc: {port: 50051, service: ''}
        timeoutSeconds: 1
        periodSeconds: 10
        successThreshold: 1
        failureThreshold: 3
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
        running: {startedAt: '2026-12-27T07:42:47Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: Burstable
- metadata:
    name: running-pytorchjob-worker-0
    labels: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: running-pytorchjob, controller: true, blockOwnerDeletion: true}
  spec:
    initContainers:
    - name: init-pytorch
      image: alpine:3.10
      command: [sh, -c, "for _ in `seq \"$2\"`; do\n  if getent hosts \"$1\" || nslookup \"$1\"; then\
          \ exit 0; fi\n  echo waiting for master\n  sleep 2\ndone\necho \"gave up waiting for $1: its\
          \ name did not resolve in $2 tries\" | tee /dev/termination-log\nexit 1\n", init-pytorch, running-pytorchjob-master-0,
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
      - {name: pytorchjob-port, containerPort: 29500, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: MASTER_PORT, value: '29500'}
      - {name: PET_MASTER_PORT, value: '29500'}
      - {name: MASTER_ADDR, value: running-pytorchjob-master-0}
      - {name: PET_MASTER_ADDR, value: running-pytorchjob-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '1'}
      - {name: PET_NODE_RANK, value: '1'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '2'}
      resources:
        limits: {cpu: 500m}
        requests: {cpu: 500m}
      readinessProbe:
        grpc: {port: 50051, service: ''}
        timeoutSeconds: 1
        periodSeconds: 10
        successThreshold: 1
        failureThreshold: 3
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
    qosClass: Burstable
services:
- metadata:
    name: running-pytorchjob-master-0
    labels: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: running-pytorchjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 29500, targetPort: 29500}
    selector: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-pytorchjob-worker-0
    labels: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: running-pytorchjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 29500, targetPort: 29500}
    selector: {training.kubeflow.org/job-name: running-pytorchjob, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
