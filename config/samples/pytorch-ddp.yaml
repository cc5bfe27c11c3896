# DistributedDataParallel on gloo, with a master and two workers. Each rank makes its own data.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  runPolicy:
    backoffLimit: 2
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &template
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
              command:
                - python
                - -c
                - |
                  import hashlib, os, sys

                  import torch
                  import torch.distributed as dist
                  from torch import nn

                  torch.set_num_threads(1)
                  dist.init_process_group("gloo")  # reads MASTER_ADDR, MASTER_PORT, RANK, WORLD_SIZE
                  rank, size = dist.get_rank(), dist.get_world_size()
                  print(f"joined as rank {rank} of {size}")

                  torch.manual_seed(rank)  # ranks differ in their first weights and in their data
                  layers = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
                  model = nn.parallel.DistributedDataParallel(layers)
                  optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
                  for step in range(201):
                      x = torch.randn(64, 4)
                      loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
                      optimizer.zero_grad()
                      loss.backward()
                      optimizer.step()
                      if step % 50 == 0:
                          print(f"step {step:3} loss {loss.item():.4f}")

                  weights = nn.utils.parameters_to_vector(model.parameters()).detach()
                  print("weights", hashlib.sha256(str(weights.tolist()).encode()).hexdigest()[:16])
                  everyones = [torch.empty_like(weights) for _ in range(size)]
                  dist.all_gather(everyones, weights)
                  assert all(torch.equal(weights, theirs) for theirs in everyones)
                  if rank == 0:
                      print(f"all {size} ranks have equal weights")
                  dist.destroy_process_group()
                  sys.stdout.flush()
                  os._exit(0)  # gloo's threads outlive that, and can abort Python as it shuts down
    Worker:
      replicas: 2
      template: *template
