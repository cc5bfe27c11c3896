# The default install with MPIJob: its CRD, and the permission to create the Secret with a job's
# SSH keys. As with ../../default, never `kubectl delete -k` this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../default
  - ../../crd/mpi
  - role.yaml
patches:
  - target: {kind: Deployment, name: trainop}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-scheme=default}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-scheme=mpijob}
