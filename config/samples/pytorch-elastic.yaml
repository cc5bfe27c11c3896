# Elastic training. While it runs, for about a minute, resize it:
#   kubectl scale pytorchjob/elastic --replicas=3
# torchrun then regroups the workers, and they go on from the last checkpoint.
apiVersion: v1
kind: ConfigMap
metadata:
  name: elastic-code
data:
  train.py: |
    import os, sys, time
    from pathlib import Path

    import torch
    import torch.distributed as dist
    from torch import nn

    torch.set_num_threads(1)
    folder = Path(os.environ["CHECKPOINTS"])
    checkpoint, stop = folder / "elastic.pt", folder / "stop"  # create `stop` to finish early
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()

    layers = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
    first = 0
    if checkpoint.exists():
        first, weights = torch.load(checkpoint)
        layers.load_state_dict(weights)
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    print(f"world size {size}, from step {first}")

    for step in range(first + 1, int(os.environ["STEPS"]) + 1):
        x = torch.randn(64, 4)
        loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.05)  # stands in for a model of real size
        if step % 20 == 0:
            if rank == 0:
                torch.save((step, layers.state_dict()), folder / "elastic.partial")
                (folder / "elastic.partial").replace(checkpoint)
            print(f"step {step} loss {loss.item():.4f} world size {size}")
            stopping = [stop.exists()]
            dist.broadcast_object_list(stopping)
            if stopping[0]:
                break

    if rank == 0:
        checkpoint.unlink(missing_ok=True)
        stop.unlink(missing_ok=True)
    dist.barrier()
    dist.destroy_process_group()
    sys.stdout.flush()
    os._exit(0)  # gloo's threads outlive that, and can abort Python as it shuts down
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: elastic
spec:
  nprocPerNode: "1"
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 3
    maxRestarts: 10  # torchrun spends one whenever a worker leaves
    rdzvConf:  # regroup within seconds; the defaults suit large jobs
      - {key: last_call_timeout, value: "2"}
      - {key: keep_alive_interval, value: "2"}
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
              command: [torchrun, /code/train.py]
              env:
                # With a shared store, torchrun hangs when a worker joins a running group.
                - {name: TORCH_DISABLE_SHARE_RDZV_TCP_STORE, value: "1"}
                - {name: STEPS, value: "1000"}
                - {name: CHECKPOINTS, value: /checkpoints}
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: code
              configMap: {name: elastic-code}
            # A hostPath works on a single node. With several, use a shared volume.
            - name: checkpoints
              hostPath: {path: /tmp/trainop-checkpoints, type: DirectoryOrCreate}
