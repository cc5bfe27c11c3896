apiVersion: v1
kind: Service
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/path: /metrics
    prometheus.io/port: "8080"
spec:
  selector:
    {{- include "trainop.selector" . | nindent 4 }}
  ports:
    - name: monitoring-port
      port: 8080
      targetPort: metrics
