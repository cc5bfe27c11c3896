apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: trainop
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trainop
  endpoints:
    - port: monitoring-port
      interval: 30s
