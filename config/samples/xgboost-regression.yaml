# One model from the rows of three pods. On a cluster, use an image that has xgboost.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: regression
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template: &template
        spec:
          containers:
            - name: xgboost
              image: example.com/xgboost
              command:
                - python
                - -c
                - |
                  import hashlib
                  import socket
                  from os import environ

                  import numpy as np
                  import xgboost
                  from xgboost import collective
                  from xgboost.tracker import RabitTracker

                  rank, size = int(environ["RANK"]), int(environ["WORLD_SIZE"])
                  host, port = socket.gethostbyname(environ["MASTER_ADDR"]), int(environ["MASTER_PORT"])
                  if rank == 0:
                      tracker = RabitTracker(n_workers=size, host_ip=host, port=port, sortby="task")
                      tracker.start()

                  with collective.CommunicatorContext(
                      dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=str(rank), dmlc_retry=6
                  ):
                      x = np.random.default_rng(rank).normal(size=(200, 4))
                      booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(x, x.sum(axis=1)), 10)
                      rows = collective.allreduce(np.array([len(x)]), collective.Op.SUM)[0]
                      model = hashlib.sha256(str(booster.get_dump()).encode()).hexdigest()[:16]
                      print(f"rank {collective.get_rank()} has model {model} from {rows} rows")
                  if rank == 0:
                      tracker.wait_for()
    Worker:
      replicas: 2
      template: *template
