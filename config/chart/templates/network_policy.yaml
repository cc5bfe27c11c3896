{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "trainop.selector" . | nindent 6 }}
  policyTypes: {{ ternary "[Ingress]" "[Ingress, Egress]" (empty .Values.networkPolicy.egress) }}
  ingress:
    - ports:
        - port: health
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
