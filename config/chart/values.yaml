image:
  repository: trainop
  tag: ""  # by default, the chart's appVersion. Keep the quotes: without them, 1.0 is read as 1.
imagePullSecrets: []

replicas: 2

# Serve only this namespace, or this list of them, with a Role in each and no ClusterRole.
# Empty means all namespaces.
watchNamespace: ""

# Further flags, such as --gang-scheduler-name=volcano.
args: []

# runPolicy fields for new jobs that leave them unset.
defaultRunPolicy: {}

# The capacity autoscaler, with its permission to read all nodes and pods.
autoscale: false

mpi:
  # Serve MPIJob and install its CRD. No other operator may then run MPIJobs in this cluster.
  enabled: false
  # Let the operator create the Secret with a job's SSH keys: for kubeflow.org/v2beta1, and for
  # the MPI runtimes of TrainJob.
  ssh: true
  # Let it give a launcher kubectl exec into its workers, for kubeflow.org/v1.
  exec: false

trainJob:
  # Serve TrainJob. The chart never installs its CRDs, since it could not leave JobSet's alone:
  # run `python -m operator crd --enable-scheme=trainjob --apply` first.
  enabled: false
  # Install our ClusterTrainingRuntimes, and let every user's SDK read them.
  runtimes: true

crds:
  # Install and upgrade the CRDs with the release. Uninstalling leaves them.
  install: true
  # Have the operator do that at start-up, and grant it the permissions. This overrides `install`.
  register: false

# The admin, edit and view roles, which aggregate into those of Kubernetes and Kubeflow.
# Not made with `watchNamespace`.
userRoles: true

# A ServiceMonitor, alert rules and a dashboard. The first two need the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}  # the labels that your Prometheus selects by

resources:
  requests:
    cpu: 100m
    memory: 128Mi

# No UID: the image names a non-root one, and OpenShift assigns its own. Set a field to null to drop it.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
