# Everything that a new cluster needs. Never `kubectl delete -k` this folder: with the CRDs go all
# jobs, and with the namespace all else in it. Delete ../operator instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../crd
  - ../operator
