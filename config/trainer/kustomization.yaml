# Our runtimes for TrainJob, and what Trainer's SDK reads. The CRDs must exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - runtimes.yaml
  - sdk_namespace.yaml
  - sdk_config_map.yaml
  - sdk_access.yaml
