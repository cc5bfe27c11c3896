image:
  repository: trainop
  tag: ""  # by default, the chart's appVersion
imagePullSecrets: []

replicas: 2

# Serve only this namespace, or this list of them, with a Role in each and no ClusterRole.
# Empty means all namespaces.
watchNamespace: ""

# Further flags, such as --gang-scheduler-name=volcano.
args: []

# runPolicy fields for new jobs that leave them unset.
defaultRunPolicy: {}

# The capacity autoscaler, with its right to read all nodes and pods.
autoscale: false

crds:
  # Install and upgrade the CRDs with the release. Uninstalling leaves them.
  install: true
  # Have the operator do that at start-up, with the rights that it takes. This overrides `install`.
  register: false

# The admin, edit and view roles that Kubeflow's own take in. Not made with `watchNamespace`.
userRoles: true

# A ServiceMonitor, alert rules and a dashboard. The first two need the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}  # those by which your Prometheus selects them

resources:
  requests:
    cpu: 100m
    memory: 128Mi

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
