# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: PaddleJob
  metadata: {name: running-paddlejob, generation: 1}
  spec:
    paddleReplicaSpecs:
      Master:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: paddle}
      Worker:
        replicas: 1
        template:
          spec:
            containers:
            - {image: image, name: paddle}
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
    - {lastTransitionTime: '2026-12-27T07:42:47Z', lastUpdateTime: '2026-12-27T07:42:47Z', message: PaddleJob
        running-paddlejob is created., reason: PaddleJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: PaddleJob
        running-paddlejob is running., reason: PaddleJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Master: {active: 1, selector: 'training.kubeflow.org/job-name=running-paddlejob,training.kubeflow.org/operator-name=paddlejob-controller,training.kubeflow.org/replica-type=master'}
      Worker: {active: 1, selector: 'training.kubeflow.org/job-name=running-paddlejob,training.kubeflow.org/operator-name=paddlejob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 0
    startTime: '2026-12-27T07:42:47Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-paddlejob-master-0
    labels: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/job-role: master,
      training.kubeflow.org/operator-name: paddlejob-controller, training.kubeflow.org/replica-index: '0',
      training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PaddleJob, name: running-paddlejob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: paddle
      image: image
      ports:
      - {name: master, containerPort: 36543, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: PADDLE_JOB_ID, value: running-paddlejob}
      - {name: PADDLE_NNODES, value: '2'}
      - name: POD_IP_DUMMY
        valueFrom:
          fieldRef: {apiVersion: v1, fieldPath: status.podIP}
      - {name: PADDLE_MASTER, value: '$(POD_IP_DUMMY):36543'}
      - {name: PADDLE_SERVER_NUM, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: OnFailure
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: paddle
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-paddlejob-worker-0
    labels: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/operator-name: paddlejob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PaddleJob, name: running-paddlejob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: paddle
      image: image
      ports:
      - {name: master, containerPort: 36543, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: PADDLE_JOB_ID, value: running-paddlejob}
      - {name: PADDLE_NNODES, value: '2'}
      - {name: PADDLE_MASTER, value: 'running-paddlejob-master-0:36543'}
      - {name: PADDLE_TRAINER_NUM, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: OnFailure
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: paddle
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
    name: running-paddlejob-master-0
    labels: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/operator-name: paddlejob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PaddleJob, name: running-paddlejob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: master, protocol: TCP, port: 36543, targetPort: 36543}
    selector: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/operator-name: paddlejob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: master}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-paddlejob-worker-0
    labels: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/operator-name: paddlejob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: PaddleJob, name: running-paddlejob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: master, protocol: TCP, port: 36543, targetPort: 36543}
    selector: {training.kubeflow.org/job-name: running-paddlejob, training.kubeflow.org/operator-name: paddlejob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
