# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata:
    name: scaled-elastic
    annotations: {trainop/shared-service: 'true'}
    generation: 2
  spec:
    elasticPolicy: {maxReplicas: 3, minReplicas: 1, rdzvBackend: c10d}
    pytorchReplicaSpecs:
      Worker:
        replicas: 2
        template:
          spec:
            containers:
            - {image: 'trainer:1', name: pytorch}
    runPolicy: {suspend: false}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Worker: {replicas: 2, started: 0-1}
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        scaled-elastic is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        team/scaled-elastic is running., reason: PyTorchJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 2
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Worker: {active: 2, selector: 'training.kubeflow.org/job-name=scaled-elastic,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 0
    startTime: '2026-12-27T07:42:49Z'
    wantedReplicas: 2
pods:
- metadata:
    name: scaled-elastic-worker-0
    labels: {training.kubeflow.org/job-name: scaled-elastic, training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker, trainop/shared-service: 'true'}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: scaled-elastic, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: pytorch
      image: trainer:1
      ports:
      - {name: pytorchjob-port, containerPort: 23456, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_RDZV_ENDPOINT, value: 'scaled-elastic-worker-0.scaled-elastic:23456'}
      - {name: PET_RDZV_BACKEND, value: c10d}
      - {name: PET_NNODES, value: '1:3'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: OnFailure
    nodeName: node-1
    hostname: scaled-elastic-worker-0
    subdomain: scaled-elastic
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
    name: scaled-elastic-worker-1
    labels: {training.kubeflow.org/job-name: scaled-elastic, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker, trainop/shared-service: 'true'}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: scaled-elastic, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: pytorch
      image: trainer:1
      ports:
      - {name: pytorchjob-port, containerPort: 23456, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_RDZV_ENDPOINT, value: 'scaled-elastic-worker-0.scaled-elastic:23456'}
      - {name: PET_RDZV_BACKEND, value: c10d}
      - {name: PET_NNODES, value: '1:3'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: OnFailure
    nodeName: node-1
    hostname: scaled-elastic-worker-1
    subdomain: scaled-elastic
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pytorch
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
    name: scaled-elastic
    labels: {training.kubeflow.org/job-name: scaled-elastic, training.kubeflow.org/operator-name: pytorchjob-controller,
      trainop/shared-service: 'true'}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: scaled-elastic, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: scaled-elastic, training.kubeflow.org/operator-name: pytorchjob-controller,
      trainop/shared-service: 'true'}
    clusterIP: None
    publishNotReadyAddresses: true
