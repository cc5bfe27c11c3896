# An initializer writes a dataset to the job's own claim, and then two nodes sum it. One of them is
# killed in the first attempt: the gang restarts, and the initializer does not run again.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-with-dataset
  labels:
    trainer.kubeflow.org/framework: torch
spec:
  mlPolicy:
    torch: {}
  runPolicy:
    failurePolicy:
      restartScope: Gang
  template:
    spec:
      volumeClaimPolicies:
        - templates:
            - metadata: {name: dataset}
              spec:
                accessModes: [ReadWriteMany]
                resources: {requests: {storage: 1Gi}}
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer
            spec:
              template:
                spec:
                  containers:
                    - name: dataset-initializer
                      image: python:3.12-slim
                      command: [sh, -c, "seq 0 99 > /dataset/numbers && echo wrote the dataset"]
                      volumeMounts: [{name: dataset, mountPath: /dataset}]
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}]
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime
                      volumeMounts: [{name: dataset, mountPath: /dataset}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: steps
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: torch-with-dataset
  trainer:
    numNodes: 2
    command: [torchrun, --no-python, python, -c]
    args:
      - |
        import os, signal, torch, torch.distributed as dist

        dist.init_process_group("gloo")
        rank, attempt = dist.get_rank(), os.environ["TRAINOP_ATTEMPT"]
        dist.barrier()
        if (rank, attempt) == (1, "0"):
            os.kill(os.getpid(), signal.SIGKILL)
        numbers = [int(line) for line in open("/dataset/numbers")]
        total = torch.tensor(sum(numbers[rank :: dist.get_world_size()]))
        dist.all_reduce(total)
        print("attempt", attempt, "summed", total.item())
        dist.barrier()
        dist.destroy_process_group()
