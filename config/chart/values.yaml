# Objects are named <release>, or <release>-<nameOverride>, or <fullnameOverride>.
nameOverride: ""
fullnameOverride: ""
# For every object but the CRDs and TrainJob's runtimes, and for the operator's pods.
commonLabels: {}

image:
  repository: trainop
  tag: ""  # by default, the chart's appVersion. Keep the quotes: without them, 1.0 is read as 1.
  digest: ""  # such as sha256:0123..., which then decides what is pulled
  pullPolicy: ""  # by default, Kubernetes' own choice
imagePullSecrets: []

replicas: 2

# Serve only this namespace, or this list of them, with a Role in each and no ClusterRole.
# Empty means all namespaces.
watchNamespace: ""

# Serve only these kinds and install only their CRDs, such as [PyTorchJob, MPIJob]. Empty, or an
# entry `default`, means PyTorchJob, TFJob, PaddleJob, XGBoostJob, JAXJob and GenericJob.
# Naming MPIJob or TrainJob is the same as its `enabled` below.
kinds: []

# Labels of a job that its pods get too, such as [team].
propagateLabels: []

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

# The same for the container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccount:
  annotations: {}

# A drain takes one replica at a time.
podDisruptionBudget:
  enabled: true

# Lets nothing reach the operator's pods but probes and scrapes.
networkPolicy:
  enabled: false
  metricsFrom: []  # the peers that may scrape. Empty means all.
  # Egress rules. Empty means no limit. They must allow the API server, and for restarts in place
  # the pods of jobs.
  egress: []

# One without a labelSelector gets that of the operator's pods.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway

# As in a pod's spec.
env: []
envFrom: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
