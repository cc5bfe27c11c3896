# Everything that a new cluster needs. Never `kubectl delete -k` this folder: deleting the CRDs
# deletes all jobs, and deleting the namespace deletes everything in it. Delete ../operator instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../crd
  - ../operator
