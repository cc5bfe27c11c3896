{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trainop.metadata" . | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range include "trainop.namespaces" . | fromJsonArray }}
{{ include "trainop.grant" (dict "root" $ "suffix" "" "rules" $rules.oneNamespace "namespace" .) }}
{{- else }}
{{ include "trainop.grant" (dict "root" . "suffix" "" "rules" $rules.allNamespaces) }}
{{- end }}
{{ include "trainop.grant" (dict "root" . "suffix" "-leader-election" "rules" $rules.leaderElection "namespace" .Release.Namespace) }}
{{- if .Values.autoscale }}
{{ include "trainop.grant" (dict "root" . "suffix" "-autoscale" "rules" $rules.autoscale) }}
{{- end }}
{{- $mpi := .Values.mpi | default dict }}
{{- $mpiJob := has "mpijob" (include "trainop.kinds" . | fromJsonArray) }}
{{- $trainJob := has "trainjob" (include "trainop.kinds" . | fromJsonArray) }}
{{- range include "trainop.namespaces" . | fromJsonArray | default (list "") }}
{{- if and (or $mpiJob $trainJob) (dig "ssh" true $mpi) }}
{{ include "trainop.grant" (dict "root" $ "suffix" "-mpi-ssh" "rules" $rules.mpiSsh "namespace" .) }}
{{- end }}
{{- if and $mpiJob $mpi.exec }}
{{ include "trainop.grant" (dict "root" $ "suffix" "-mpi-exec" "rules" $rules.mpiExec "namespace" .) }}
{{- end }}
{{- if $trainJob }}
{{ include "trainop.grant" (dict "root" $ "suffix" "-claims" "rules" $rules.claims "namespace" .) }}
{{- end }}
{{- end }}
{{- if $trainJob }}
{{ include "trainop.grant" (dict "root" . "suffix" "-runtimes" "rules" $rules.runtimes) }}
{{- end }}
{{- if .Values.crds.register }}
{{ include "trainop.grant" (dict "root" . "suffix" "-register-crds" "rules" $rules.registerCrds) }}
{{- end }}
{{- if and .Values.userRoles (not .Values.watchNamespace) }}
{{- range $level, $allowed := $rules.users }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-%s" (include "trainop.fullname" $) $level | quote }}
  labels:
    {{- include "trainop.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $level }}: "true"
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{{ $level }}: "true"
rules:
  {{- toYaml $allowed | nindent 2 }}
{{- end }}
{{- end }}
