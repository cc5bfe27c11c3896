# The default install, with the capacity autoscaler and its permission to read all nodes and pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../default
  - role.yaml
patches:
  - target: {kind: Deployment, name: trainop}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --autoscale}
