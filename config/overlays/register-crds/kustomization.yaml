# The operator alone, in a namespace that exists. It installs and updates its own CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../operator
  - role.yaml
patches:
  - target: {kind: Deployment, name: trainop}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --register-crds}
