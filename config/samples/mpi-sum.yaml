# Four ranks on two workers sum their numbers. The image needs Open MPI, mpi4py and sshd.
# With apiVersion kubeflow.org/v1, the launcher uses kubectl exec, and the image needs no sshd.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: sum
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - name: mpi
              image: example.com/mpi
              command: [mpirun, --allow-run-as-root, -n, "4", python3, -c]
              args:
                - |
                  import os
                  from mpi4py import MPI

                  world = MPI.COMM_WORLD
                  total = world.allreduce(world.rank + 1)
                  pods = world.gather(os.environ.get("HOSTNAME") or MPI.Get_processor_name())
                  if world.rank == 0:
                      print(f"sum {total} from {world.size} ranks on", *sorted(set(pods)))
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: example.com/mpi
