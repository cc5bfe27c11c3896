# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: TFJob
  metadata: {name: running-tfjob, generation: 1}
  spec:
    runPolicy: {suspend: false}
    tfReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: tensorflow}
      Worker:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: tensorflow}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Master: {replicas: 1, started: '0'}
        Worker: {replicas: 1, started: '0'}
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: TFJob
        running-tfjob is created., reason: TFJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: TFJob
        team/running-tfjob is running., reason: TFJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Master: {active: 1}
      Worker: {active: 1}
    restarts: 0
    startTime: '2026-12-27T07:42:48Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-tfjob-master-0
    labels: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: TFJob, name: running-tfjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: tensorflow
      image: image
      ports:
      - {name: tfjob-port, containerPort: 2222, protocol: TCP}
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"master":["running-tfjob-master-0.team.svc:2222"],"worker":["running-tfjob-worker-0.team.svc:2222"]},"task":{"type":"master","index":0},"environment":"cloud"}'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: tensorflow
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-tfjob-worker-0
    labels: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: TFJob, name: running-tfjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: tensorflow
      image: image
      ports:
      - {name: tfjob-port, containerPort: 2222, protocol: TCP}
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"master":["running-tfjob-master-0.team.svc:2222"],"worker":["running-tfjob-worker-0.team.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: tensorflow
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
    name: running-tfjob-master-0
    labels: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: TFJob, name: running-tfjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: tfjob-port, protocol: TCP, port: 2222, targetPort: 2222}
    selector: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-tfjob-worker-0
    labels: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: TFJob, name: running-tfjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: tfjob-port, protocol: TCP, port: 2222, targetPort: 2222}
    selector: {training.kubeflow.org/job-name: running-tfjob, training.kubeflow.org/operator-name: tfjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
