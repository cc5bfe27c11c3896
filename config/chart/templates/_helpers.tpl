{{/* Objects are named after the release, so that two releases can share a cluster. */}}
{{- define "trainop.labels" -}}
app.kubernetes.io/name: {{ .Release.Name | quote }}
{{- end }}

{{- define "trainop.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "trainop.labels" . | nindent 2 }}
{{- end }}

{{/* `watchNamespace`, which is one name or a list, as a JSON list. */}}
{{- define "trainop.namespaces" -}}
{{- $given := .Values.watchNamespace | default list }}
{{- ternary (list $given) $given (kindIs "string" $given) | toJson }}
{{- end }}

{{/* A role and its binding to the operator. With no `namespace`, they are cluster-wide. */}}
{{- define "trainop.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s%s" .root.Release.Name .suffix }}
{{- range $binding := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $binding }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "trainop.labels" $.root | nindent 4 }}
{{- if $binding }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.root.Release.Name | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules:
  {{- toYaml $.rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
