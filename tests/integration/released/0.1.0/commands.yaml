# Recorded from release 0.1.0 by record.py. Never edit it.
trainop:
  flags: [--kubeconfig=x, --context=x, --namespace=x, --enable-scheme=x, --register-crds, --register-crds=1,
    --leader-elect, --leader-elect=1, --leader-election-id=x, '--metrics-bind-address=:1', '--health-probe-bind-address=:1',
    --controller-threads=1, --kube-api-qps=1, --kube-api-burst=1, --autoclean, --autoclean=1, --default-run-policy=x,
    --failure-logs, --failure-logs=1, --gang-scheduler-name=x, --autoscale, --autoscale=1, --max-load-desired=1,
    --max_load_desired=1, --autoscale-cooldown=1, --pytorch-init-container-image=x, --pytorch-init-container-template-file=x,
    --pytorch-init-container-max-tries=1, --zap-log-level=1, --zap-encoder=json, --master=x, --mpi-kubectl-delivery-image=x,
    --webhook-secret-name=x, --webhook-server-port=x, --webhook-service-name=x, --zap-devel, --zap-devel=x,
    --zap-stacktrace-level=x, --zap-time-encoding=x]
  defaults:
    --metrics-bind-address: :8080
    --health-probe-bind-address: :8081
    --controller-threads: '16'
    --failure-logs: 'true'
    --max-load-desired: '0.97'
    --autoscale-cooldown: '60'
    --pytorch-init-container-image: alpine:3.10
    --pytorch-init-container-template-file: /etc/config/initContainer.yaml
    --pytorch-init-container-max-tries: '100'
    --zap-log-level: info
trainop run JOB.yaml:
  flags: [--keep]
  defaults: {}
trainop render JOB.yaml:
  flags: [-n=x, --namespace=x]
  defaults:
    -n: default
trainop describe JOB:
  flags: [-n=x, --namespace=x, --context=x, --kubeconfig=x, -w, --watch, -o=json, --output=json, --all]
  defaults: {}
trainop logs JOB:
  flags: [-n=x, --namespace=x, --context=x, --kubeconfig=x, -f, --follow, --rank=1, -c=x, --container=x,
    --tail=1]
  defaults: {}
trainop crd:
  flags: [--enable-scheme=x]
  defaults: {}
trainop rbac:
  flags: [--kubeconfig=x, --context=x, --namespace=x, --enable-scheme=x, --register-crds, --register-crds=1,
    --leader-elect, --leader-elect=1, --leader-election-id=x, '--metrics-bind-address=:1', '--health-probe-bind-address=:1',
    --controller-threads=1, --kube-api-qps=1, --kube-api-burst=1, --autoclean, --autoclean=1, --default-run-policy=x,
    --failure-logs, --failure-logs=1, --gang-scheduler-name=x, --autoscale, --autoscale=1, --max-load-desired=1,
    --max_load_desired=1, --autoscale-cooldown=1, --pytorch-init-container-image=x, --pytorch-init-container-template-file=x,
    --pytorch-init-container-max-tries=1, --zap-log-level=1, --zap-encoder=json, --master=x, --mpi-kubectl-delivery-image=x,
    --webhook-secret-name=x, --webhook-server-port=x, --webhook-service-name=x, --zap-devel, --zap-devel=x,
    --zap-stacktrace-level=x, --zap-time-encoding=x]
  defaults:
    --metrics-bind-address: :8080
    --health-probe-bind-address: :8081
    --controller-threads: '16'
    --failure-logs: 'true'
    --max-load-desired: '0.97'
    --autoscale-cooldown: '60'
    --pytorch-init-container-image: alpine:3.10
    --pytorch-init-container-template-file: /etc/config/initContainer.yaml
    --pytorch-init-container-max-tries: '100'
    --zap-log-level: info
