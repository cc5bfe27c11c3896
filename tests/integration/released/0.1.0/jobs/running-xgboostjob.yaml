# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: XGBoostJob
  metadata: {name: running-xgboostjob, generation: 1}
  spec:
    runPolicy: {suspend: false}
    xgbReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: xgboost}
      Worker:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: xgboost}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Master: {replicas: 1, started: '0'}
        Worker: {replicas: 1, started: '0'}
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: XGBoostJob
        running-xgboostjob is created., reason: XGBoostJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: XGBoostJob
        running-xgboostjob is running., reason: XGBoostJobRunning, status: 'True', type: Running}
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
    name: running-xgboostjob-master-0
    labels: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/job-role: master,
      training.kubeflow.org/operator-name: xgboostjob-controller, training.kubeflow.org/replica-index: '0',
      training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: XGBoostJob, name: running-xgboostjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: xgboost
      image: image
      ports:
      - {name: xgboostjob-port, containerPort: 9999, protocol: TCP}
      env:
      - {name: MASTER_PORT, value: '9999'}
      - {name: MASTER_ADDR, value: running-xgboostjob-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '0'}
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: WORKER_PORT, value: '9999'}
      - {name: WORKER_ADDRS, value: running-xgboostjob-worker-0}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: xgboost
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-xgboostjob-worker-0
    labels: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/operator-name: xgboostjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: XGBoostJob, name: running-xgboostjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: xgboost
      image: image
      ports:
      - {name: xgboostjob-port, containerPort: 9999, protocol: TCP}
      env:
      - {name: MASTER_PORT, value: '9999'}
      - {name: MASTER_ADDR, value: running-xgboostjob-master-0}
      - {name: WORLD_SIZE, value: '2'}
      - {name: RANK, value: '1'}
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: WORKER_PORT, value: '9999'}
      - {name: WORKER_ADDRS, value: running-xgboostjob-worker-0}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: xgboost
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
services:
- metadata:
    name: running-xgboostjob-master-0
    labels: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/operator-name: xgboostjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: XGBoostJob, name: running-xgboostjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: xgboostjob-port, protocol: TCP, port: 9999, targetPort: 9999}
    selector: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/operator-name: xgboostjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-xgboostjob-worker-0
    labels: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/operator-name: xgboostjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: XGBoostJob, name: running-xgboostjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: xgboostjob-port, protocol: TCP, port: 9999, targetPort: 9999}
    selector: {training.kubeflow.org/job-name: running-xgboostjob, training.kubeflow.org/operator-name: xgboostjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
