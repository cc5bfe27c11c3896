{{- if dig "enabled" true (.Values.podDisruptionBudget | default dict) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "trainop.selector" . | nindent 6 }}
{{- end }}
