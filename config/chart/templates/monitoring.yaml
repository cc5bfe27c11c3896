{{- if .Values.monitoring.enabled }}
{{- $alerts := .Files.Get "files/monitoring/alerts.yaml" | replace `job="trainop"` (printf "job=%q" (include "trainop.fullname" .)) | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "trainop.metadataWith" (dict "root" . "extra" .Values.monitoring.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "trainop.selector" . | nindent 6 }}
  endpoints:
    - port: monitoring-port
      interval: 30s
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trainop.metadataWith" (dict "root" . "extra" .Values.monitoring.labels) | nindent 2 }}
spec:
  {{- toYaml $alerts.spec | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "trainop.metadataWith" (dict "root" . "suffix" "-dashboard" "extra" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  trainop.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
