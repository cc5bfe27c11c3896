apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainop
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: trainop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trainop
        sidecar.istio.io/inject: "false"
    spec:
      serviceAccountName: trainop
      terminationGracePeriodSeconds: 40
      # No UID: the image names a non-root one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trainop
      containers:
        - name: manager
          image: trainop
          args:
            - --leader-elect
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          # No limits: memory grows with the number of pods, and a throttled leader loses its Lease.
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
