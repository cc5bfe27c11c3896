# Recorded from release 0.1.0 by record.py. Never edit it.
recordedAt: '2026-12-27T07:42:52Z'
job:
  apiVersion: kubeflow.org/v1
  kind: JAXJob
  metadata: {name: running-jaxjob, generation: 1}
  spec:
    jaxReplicaSpecs:
      Worker:
        replicas: 2
        template:
          spec:
            containers:
            - {image: image, name: jax}
    runPolicy: {suspend: false}
  status:
    attempt:
      cameUp: true
      number: 0
      roles:
        Worker: {replicas: 2, started: 0-1}
      steadySince: '2026-12-27T07:42:49Z'
    conditions:
    - {lastTransitionTime: '2026-12-27T07:42:48Z', lastUpdateTime: '2026-12-27T07:42:48Z', message: JAXJob
        running-jaxjob is created., reason: JAXJobCreated, status: 'True', type: Created}
    - {lastTransitionTime: '2026-12-27T07:42:49Z', lastUpdateTime: '2026-12-27T07:42:49Z', message: JAXJob
        team/running-jaxjob is running., reason: JAXJobRunning, status: 'True', type: Running}
    countedRestarts: 0
    observedGeneration: 1
    ready: 2/2
    readyReplicas: 2
    replicaStatuses:
      Worker: {active: 2, selector: 'training.kubeflow.org/job-name=running-jaxjob,training.kubeflow.org/operator-name=jaxjob-controller,training.kubeflow.org/replica-type=worker'}
    restarts: 0
    startTime: '2026-12-27T07:42:48Z'
    wantedReplicas: 2
pods:
- metadata:
    name: running-jaxjob-worker-0
    labels: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/job-role: master, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: JAXJob, name: running-jaxjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: jax
      image: image
      ports:
      - {name: jaxjob-port, containerPort: 6666, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: COORDINATOR_PORT, value: '6666'}
      - {name: COORDINATOR_ADDRESS, value: running-jaxjob-worker-0}
      - {name: NUM_PROCESSES, value: '2'}
      - {name: PROCESS_ID, value: '0'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: jax
      state:
        running: {startedAt: '2026-12-27T07:42:48Z'}
      lastState: {}
      ready: true
      restartCount: 0
      image: trainer:1
      imageID: ''
    qosClass: BestEffort
- metadata:
    name: running-jaxjob-worker-1
    labels: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: JAXJob, name: running-jaxjob, controller: true, blockOwnerDeletion: true}
  spec:
    containers:
    - name: jax
      image: image
      ports:
      - {name: jaxjob-port, containerPort: 6666, protocol: TCP}
      env:
      - {name: PYTHONUNBUFFERED, value: '1'}
      - {name: COORDINATOR_PORT, value: '6666'}
      - {name: COORDINATOR_ADDRESS, value: running-jaxjob-worker-0}
      - {name: NUM_PROCESSES, value: '2'}
      - {name: PROCESS_ID, value: '1'}
      terminationMessagePolicy: FallbackToLogsOnError
      imagePullPolicy: Always
    restartPolicy: Never
    nodeName: node-1
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True', lastProbeTime: null, lastTransitionTime: null}
    containerStatuses:
    - name: jax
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
    name: running-jaxjob-worker-0
    labels: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: JAXJob, name: running-jaxjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: jaxjob-port, protocol: TCP, port: 6666, targetPort: 6666}
    selector: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
- metadata:
    name: running-jaxjob-worker-1
    labels: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    ownerReferences:
    - {apiVersion: kubeflow.org/v1, kind: JAXJob, name: running-jaxjob, controller: true, blockOwnerDeletion: true}
  spec:
    ports:
    - {name: jaxjob-port, protocol: TCP, port: 6666, targetPort: 6666}
    selector: {training.kubeflow.org/job-name: running-jaxjob, training.kubeflow.org/operator-name: jaxjob-controller,
      training.kubeflow.org/replica-index: '1', training.kubeflow.org/replica-type: worker}
    clusterIP: None
    publishNotReadyAddresses: true
