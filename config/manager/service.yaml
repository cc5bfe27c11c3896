apiVersion: v1
kind: Service
metadata:
  name: trainop
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/path: /metrics
    prometheus.io/port: "8080"
spec:
  selector:
    app.kubernetes.io/name: trainop
  ports:
    - name: monitoring-port
      port: 8080
      targetPort: metrics
