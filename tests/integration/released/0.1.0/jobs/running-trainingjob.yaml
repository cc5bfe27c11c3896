# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: paddlepaddle.org/v1
  kind: TrainingJob
  metadata: {name: running-trainingjob, generation: 1}
  spec:
    pserver: {min-instance: 1}
    runPolicy: {suspend: false}
    trainer: {min-instance: 1}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        PServer: {replicas: 1, started: '0'}
        Trainer: {replicas: 1, started: '0'}
      steadySince: '2026-12-27T07:42:48Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:47Z', lastUpdateTime: '2026-12-27T07:42:47Z', message: TrainingJob
        running-trainingjob is created., reason: TrainingJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: TrainingJob
        team/running-trainingjob is running., reason: TrainingJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    phase: running
    ready: 2/2
    readyReplicas: 2
    reason: all pods are running
    replicaStatuses:
      PServer: {active: 1, selector: 'training.kubeflow.org/job-name=running-trainingjob,training.kubeflow.org/operator-name=trainingjob-controller,training.kubeflow.org/replica-type=pserver'}
      Trainer: {active: 1, selector: 'training.kubeflow.org/job-name=running-trainingjob,training.kubeflow.org/operator-name=trainingjob-controller,training.kubeflow.org/replica-type=trainer'}
    restarts: 0
    startTime: '2026-12-27T07:42:47Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-trainingjob-pserver-0
    labels: {paddle-job-pserver: running-trainingjob, training.kubeflow.org/job-name: running-trainingjob,
      training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: trainingjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: pserver}
    ownerReferences:
    - {apiVersion: paddlepaddle.org/v1, kind: TrainingJob, name: running-trainingjob, controller: true,
      blockOwnerDeletion: true}
  spec:
    containers:
    - name: pserver
      image: paddlepaddle/paddlecloud-job
      command: [paddle_k8s, start_pserver]
      ports:
      - {name: jobport-7164, containerPort: 7164, protocol: TCP}
      - {name: jobport-7165, containerPort: 7165, protocol: TCP}
      env:
      - {name: PADDLE_JOB_NAME, value: running-trainingjob}
      - {name: TRAINERS, value: '1'}
      - {name: PADDLE_INIT_NUM_GRADIENT_SERVERS, value: '1'}
      - {name: PSERVERS, value: '1'}
      - {name: ENTRY}
      - {name: TOPOLOGY}
      - {name: TRAINER_PACKAGE}
      - {name: PADDLE_INIT_PORT, value: '7164'}
      - {name: PADDLE_INIT_PORTS_NUM, value: '1'}
      - {name: PADDLE_INIT_PORTS_NUM_FOR_SPARSE, value: '1'}
      - {name: PADDLE_INIT_NUM_PASSES, value: '1'}
      - {name: PADDLE_INIT_USE_GPU, value: '0'}
      - {name: PADDLE_INIT_TRAINER_COUNT, value: '0'}
      - {name: LD_LIBRARY_PATH, value: /usr/local/cuda/lib64}
      - name: NAMESPACE
        valueFrom:
          fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
      - name: POD_IP
        valueFrom:
          fieldRef: {apiVersion: v1, fieldPath: status.podIP}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Always
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: pserver
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-trainingjob-trainer-0
    labels: {paddle-job: running-trainingjob, training.kubeflow.org/job-name: running-trainingjob, training.kubeflow.org/operator-name: trainingjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: trainer}
    ownerReferences:
    - {apiVersion: paddlepaddle.org/v1, kind: TrainingJob, name: running-trainingjob, controller: true,
      blockOwnerDeletion: true}
  spec:
    containers:
    - name: trainer
      image: paddlepaddle/paddlecloud-job
      command: [paddle_k8s, start_trainer]
      ports:
      - {name: jobport-7164, containerPort: 7164, protocol: TCP}
      - {name: jobport-7165, containerPort: 7165, protocol: TCP}
      env:
      - {name: PADDLE_JOB_NAME, value: running-trainingjob}
      - {name: TRAINERS, value: '1'}
      - {name: PADDLE_INIT_NUM_GRADIENT_SERVERS, value: '1'}
      - {name: PSERVERS, value: '1'}
      - {name: ENTRY}
      - {name: TOPOLOGY}
      - {name: TRAINER_PACKAGE}
      - {name: PADDLE_INIT_PORT, value: '7164'}
      - {name: PADDLE_INIT_PORTS_NUM, value: '1'}
      - {name: PADDLE_INIT_PORTS_NUM_FOR_SPARSE, value: '1'}
      - {name: PADDLE_INIT_NUM_PASSES, value: '1'}
      - {name: PADDLE_INIT_USE_GPU, value: '0'}
      - {name: PADDLE_INIT_TRAINER_COUNT, value: '0'}
      - {name: LD_LIBRARY_PATH, value: /usr/local/cuda/lib64}
      - name: NAMESPACE
        valueFrom:
          fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
      - name: POD_IP
        valueFrom:
          fieldRef: {apiVersion: v1, fieldPath: status.podIP}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: trainer
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
services: []
