# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: waiting, generation: 1}
  spec:
    pytorchReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - {image: 'trainer:1', name: pytorch}
    runPolicy: {suspend: false}
  status:
    attempt:
      number: 0
      roles:
        Master: {replicas: 1}
      startingSince: '2026-12-27T07:42:49.395951Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        waiting is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    countedRestarts: 0
    observedGeneration: 1
    ready: 0/1
    readyReplicas: 0
    replicaStatuses:
      Master: {selector: 'training.kubeflow.org/job-name=waiting,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master'}
    restarts: 0
    startTime: '2026-12-27T07:42:49Z'
    waiting: {message: 'waiting-master-0: the registry is down', reason: ImagePullBackOff, since: '2026-12-27T07:42:49Z'}
    wantedReplicas: 1
pods:
- metadata:
    name: waiting-master-0
    labels: {training.kubeflow.org/job-name: waiting, training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: waiting, controller: true, blockOwnerDeletion: true}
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
      - {name: MASTER_ADDR, value: waiting-master-0}
      - {name: PET_MASTER_ADDR, value: waiting-master-0}
      - {name: WORLD_SIZE, value: '1'}
      - {name: RANK, value: '0'}
      - {name: PET_NODE_RANK, value: '0'}
      - {name: PET_NPROC_PER_NODE, value: auto}
      - {name: PET_NNODES, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: IfNotPresent
    restartPolicy: OnFailure
    nodeName: node-1
  status:
    phase: Pending
    conditions:
    - {type: PodScheduled, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-27T07:42:48Z'}
    containerStatuses:
    - name: pytorch
      state:
        waiting: {reason: ImagePullBackOff, message: the registry is down}
      lastState: {}
      ready: false
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
services:
- metadata:
    name: waiting-master-0
    labels: {training.kubeflow.org/job-name: waiting, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: waiting, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: pytorchjob-port, protocol: TCP, port: 23456, targetPort: 23456}
    selector: {training.kubeflow.org/job-name: waiting, training.kubeflow.org/operator-name: pytorchjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
