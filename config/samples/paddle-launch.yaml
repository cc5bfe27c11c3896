# paddle.distributed.launch with no options. On a cluster, use an image that has paddlepaddle.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: launch
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: paddle
              image: example.com/paddle
              command:
                - sh
                - -ec
                - |
                  cd "`mktemp -d`"
                  printf %s "$SCRIPT" > train.py
                  exec python -m paddle.distributed.launch train.py
              env:
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                - name: SCRIPT
                  value: |
                    import paddle
                    import paddle.distributed as dist

                    dist.init_parallel_env()
                    rank, size = dist.get_rank(), dist.get_world_size()
                    total = paddle.to_tensor([rank + 1.0])
                    dist.all_reduce(total)
                    print(f"rank {rank} of {size} has sum {total.item():.0f}")
