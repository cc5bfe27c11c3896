# The default install, with a FlowSchema that keeps Lease renewals out of the queue that the
# operator's other requests wait in. To use another namespace, change it in flow_schema.yaml too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - flow_schema.yaml
