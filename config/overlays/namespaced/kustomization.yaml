# An operator that lives in one namespace, serves only that one and has no permissions outside it.
# The namespace and the CRDs (../../crd) must exist. To choose another namespace, change it below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: training
resources:
  - ../../operator
  - role.yaml
patches:
  - target: {kind: ClusterRole|ClusterRoleBinding}
    patch: |
      {$patch: delete, kind: Any, metadata: {name: any}}
  - target: {kind: Deployment, name: trainop}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: KUBEFLOW_NAMESPACE
            valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
