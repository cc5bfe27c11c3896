apiVersion: v1
kind: Namespace
metadata:
  name: kubeflow-system
  annotations:
    helm.sh/resource-policy: keep
