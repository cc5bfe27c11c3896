# ../mpi, and the permissions for kubeflow.org/v1 MPIJobs, whose launchers use kubectl exec.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../mpi
  - role.yaml
