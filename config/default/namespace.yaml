apiVersion: v1
kind: Namespace
metadata:
  name: kubeflow
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
