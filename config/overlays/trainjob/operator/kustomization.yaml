# The part of the overlay that lives in the operator's namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../../default
  - roles.yaml
patches:
  - target: {kind: Deployment, name: trainop}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-scheme=default}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-scheme=trainjob}
