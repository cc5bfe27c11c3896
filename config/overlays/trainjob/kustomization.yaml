# The default install with TrainJob and our runtimes. It has none of TrainJob's CRDs, since those
# alone would make Kueue exit: run `python -m operator crd --enable-scheme=trainjob --apply` first.
# As with ../../default, never `kubectl delete -k` this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator
  - ../../trainer
