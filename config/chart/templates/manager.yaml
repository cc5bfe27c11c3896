apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "trainop.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := merge (deepCopy (.Values.podLabels | default dict)) (dict "sidecar.istio.io/inject" "false") }}
        {{- include "trainop.labelsWith" (dict "root" . "extra" $labels) | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with .Values.defaultRunPolicy }}
      {{- $_ := set $annotations "trainop/default-run-policy" (toYaml .) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "trainop.fullname" . | quote }}
      terminationGracePeriodSeconds: 40
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      {{- with ternary .Values.podSecurityContext $restricted (hasKey .Values "podSecurityContext") }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $byNode := list (dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway") }}
      {{- with ternary .Values.topologySpreadConstraints $byNode (hasKey .Values "topologySpreadConstraints") }}
      topologySpreadConstraints:
        {{- $ours := dict "matchLabels" (include "trainop.selector" $ | fromYaml) }}
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ours) | toJson }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: manager
          image: {{ include "trainop.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          {{- range $field, $value := pick .Values "env" "envFrom" }}
          {{- if $value }}
          {{ $field }}: {{ toJson $value }}
          {{- end }}
          {{- end }}
          args:
            - --leader-elect
            {{- range include "trainop.namespaces" . | fromJsonArray }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.autoscale }}
            - --autoscale
            {{- end }}
            {{- range include "trainop.kinds" . | fromJsonArray }}
            - --enable-scheme={{ . }}
            {{- end }}
            {{- with .Values.propagateLabels }}
            - {{ printf "--propagate-labels=%s" (join "," .) | quote }}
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
          {{- $locked := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          {{- with ternary .Values.securityContext $locked (hasKey .Values "securityContext") }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or .Values.defaultRunPolicy .Values.volumeMounts }}
          volumeMounts:
            {{- if .Values.defaultRunPolicy }}
            - name: settings
              mountPath: /etc/trainop
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
          {{- end }}
      {{- if or .Values.defaultRunPolicy .Values.volumes }}
      volumes:
        {{- if .Values.defaultRunPolicy }}
        # The file comes from a pod annotation, so a change rolls the pods, and a bad file stops only new ones.
        - name: settings
          downwardAPI:
            items:
              - path: run-policy.yaml
                fieldRef:
                  fieldPath: metadata.annotations['trainop/default-run-policy']
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
