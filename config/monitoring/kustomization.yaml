# For a cluster with the Prometheus Operator. Grafana's sidecar finds the dashboard by its label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
labels:
  - pairs:
      app.kubernetes.io/name: trainop
resources:
  - service_monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: trainop-dashboard
    files:
      - trainop.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
