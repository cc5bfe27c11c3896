# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: suspended, generation: 2}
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
    runPolicy: {suspend: true}
  status:
    attempt: {draining: true, number: 1}
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: PyTorchJob
        suspended is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        suspended is suspended., reason: PyTorchJobSuspended, status: 'False', type: Running}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: PyTorchJob
        suspended is suspended., reason: PyTorchJobSuspended, status: 'True', type: Suspended}
    countedRestarts: 0
    observedGeneration: 2
    ready: 0/2
    readyReplicas: 0
    replicaStatuses:
      Master: {selector: 'training.kubeflow.org/job-name=suspended,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master'}
      Worker: {selector: 'training.kubeflow.org/job-name=suspended,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 0
    startTime: '2026-12-27T07:42:48Z'
    wantedReplicas: 2
pods: []
services: []
