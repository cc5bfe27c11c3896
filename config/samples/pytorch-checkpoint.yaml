# Training that survives the loss of a rank. The operator restarts all ranks together, and they
# continue from the last checkpoint, and end with the same weights as an undisturbed run.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: checkpoint
spec:
  runPolicy:
    backoffLimit: 3
    failurePolicy:
      restartScope: Gang
      # Uncomment this to keep the healthy pods, and restart only their processes:
      # restartStrategy: InPlace
      stallTimeoutSeconds: 15
      stallLogText: "loss "
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &template
        spec:
          shareProcessNamespace: true  # as process 1, python could not kill itself
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
              env:
                # What happens to the last rank at step 130 of the first attempt: kill, hang or none.
                - {name: FAULT, value: kill}
                - {name: CHECKPOINT, value: /checkpoints/latest.pt}
              volumeMounts:
                - {name: checkpoints, mountPath: /checkpoints}
              command:
                - python
                - -c
                - |
                  import hashlib, os, signal, sys, time
                  from pathlib import Path

                  import torch
                  import torch.distributed as dist
                  from torch import nn

                  torch.set_num_threads(1)
                  attempt, fault = int(os.environ["TRAINOP_ATTEMPT"]), os.environ["FAULT"]
                  checkpoint = Path(os.environ["CHECKPOINT"])
                  dist.init_process_group("gloo")
                  rank, size = dist.get_rank(), dist.get_world_size()

                  torch.manual_seed(0)
                  layers = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
                  optimizer = torch.optim.SGD(layers.parameters(), lr=0.05, momentum=0.9)

                  # Only rank 0 touches the file. The first attempt removes an earlier job's.
                  if rank == 0 and attempt == 0:
                      checkpoint.unlink(missing_ok=True)
                  saved = [torch.load(checkpoint) if rank == 0 and checkpoint.exists() else None]
                  dist.broadcast_object_list(saved)
                  first = 0
                  if saved[0]:
                      first, weights, momentum = saved[0]
                      layers.load_state_dict(weights)
                      optimizer.load_state_dict(momentum)
                      print(f"attempt {attempt} resumes from checkpoint {first}")

                  model = nn.parallel.DistributedDataParallel(layers)
                  for step in range(first, 201):
                      if rank == 0 and step % 50 == 0:
                          state = step, layers.state_dict(), optimizer.state_dict()
                          torch.save(state, checkpoint.with_suffix(".partial"))
                          checkpoint.with_suffix(".partial").replace(checkpoint)
                      if (attempt, rank, step) == (0, size - 1, 130) and fault != "none":
                          print(f"injecting a fault: {fault}")
                          if fault == "hang":
                              time.sleep(3600)
                          signal.raise_signal(signal.SIGKILL)

                      torch.manual_seed(step * size + rank)  # a repeated step gets the same batch
                      x = torch.randn(64, 4)
                      loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
                      optimizer.zero_grad()
                      loss.backward()
                      optimizer.step()
                      if step % 25 == 0:
                          print(f"step {step:3} loss {loss.item():.4f}")

                  weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
                  print("weights", hashlib.sha256(str(weights).encode()).hexdigest()[:16])
                  dist.barrier()
                  dist.destroy_process_group()
                  sys.stdout.flush()
                  os._exit(0)  # gloo's threads outlive that, and can abort Python as it shuts down
          volumes:
            # A hostPath works on a single node. With several, use a shared volume.
            - name: checkpoints
              hostPath: {path: /tmp/trainop-checkpoints, type: DirectoryOrCreate}
    Worker:
      replicas: 1
      template: *template
