apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "trainop.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "trainop.labels" . | nindent 8 }}
        sidecar.istio.io/inject: "false"
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with .Values.defaultRunPolicy }}
      {{- $_ := set $annotations "trainop/default-run-policy" (toYaml .) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      terminationGracePeriodSeconds: 40
      {{- /* `helm upgrade --reuse-values` leaves out a value that the installed chart lacks. */}}
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      {{- with ternary .Values.podSecurityContext $restricted (hasKey .Values "podSecurityContext") }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trainop.labels" . | nindent 14 }}
      {{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: manager
          image: {{ include "trainop.image" . | quote }}
          args:
            - --leader-elect
            {{- range include "trainop.namespaces" . | fromJsonArray }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.autoscale }}
            - --autoscale
            {{- end }}
            {{- $named := or (.Values.mpi).enabled (.Values.trainJob).enabled }}
            {{- if and $named (not (contains "-enable-scheme" (join " " .Values.args))) }}
            - --enable-scheme=default
            {{- end }}
            {{- if (.Values.mpi).enabled }}
            - --enable-scheme=mpijob
            {{- end }}
            {{- if (.Values.trainJob).enabled }}
            - --enable-scheme=trainjob
            {{- end }}
            {{- if .Values.crds.register }}
            - --register-crds
            {{- end }}
            {{- if .Values.defaultRunPolicy }}
            - --default-run-policy=/etc/trainop/run-policy.yaml
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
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
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if .Values.defaultRunPolicy }}
          volumeMounts:
            - name: settings
              mountPath: /etc/trainop
      # The file comes from a pod annotation, so a change rolls the pods, and a bad file stops only new ones.
      volumes:
        - name: settings
          downwardAPI:
            items:
              - path: run-policy.yaml
                fieldRef:
                  fieldPath: metadata.annotations['trainop/default-run-policy']
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "trainop.labels" . | nindent 6 }}
---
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
    {{- include "trainop.labels" . | nindent 4 }}
  ports:
    - name: monitoring-port
      port: 8080
      targetPort: metrics
