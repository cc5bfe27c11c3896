{{- if .Values.monitoring.enabled }}
{{- $alerts := .Files.Get "files/monitoring/alerts.yaml" | replace `job="trainop"` (printf "job=%q" .Release.Name) | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "trainop.labels" . | nindent 6 }}
  endpoints:
    - port: monitoring-port
      interval: 30s
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $alerts.spec | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "trainop.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  trainop.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
