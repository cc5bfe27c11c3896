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

{{/* Helm reads every number in a values file as a float64, which is exact only below 2^53. */}}
{{- define "trainop.image" -}}
{{- $tag := .Values.image.tag }}
{{- if kindIs "float64" $tag }}
{{- if or (ne $tag (floor $tag)) (lt $tag 0.0) (ge $tag 9007199254740992.0) }}
{{- fail (printf "image.tag was read as the number %v, which may not be how you wrote it: put it in quotes" $tag) }}
{{- end }}
{{- $tag = int64 $tag }}
{{- end }}
{{- .Values.image.repository }}:{{ ternary "" (toString $tag) (kindIs "invalid" $tag) | default .Chart.AppVersion }}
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
