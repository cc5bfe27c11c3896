{{/* `helm upgrade --reuse-values` leaves out the values that the installed chart lacks, so every
template must cope with a missing one. */}}

{{/* Objects are named after the release, so that two releases can share a cluster. */}}
{{- define "trainop.fullname" -}}
{{- $name := .Values.nameOverride | default "" }}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A Deployment's selector cannot change, so without `nameOverride` this must stay as it is. */}}
{{- define "trainop.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default .Release.Name | quote }}
{{- if .Values.nameOverride }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
{{- end }}

{{/* The labels of an object: those of the selector, then `extra`, then `commonLabels`. */}}
{{- define "trainop.labelsWith" -}}
{{- $labels := deepCopy (.root.Values.commonLabels | default dict) }}
{{- range $more := list (.extra | default dict) (include "trainop.selector" .root | fromYaml) }}
{{- range $key, $value := $more }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{- define "trainop.labels" -}}
{{- include "trainop.labelsWith" (dict "root" .) }}
{{- end }}

{{- define "trainop.metadataWith" -}}
name: {{ printf "%s%s" (include "trainop.fullname" .root) (.suffix | default "") | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "trainop.labelsWith" . | nindent 2 }}
{{- end }}

{{- define "trainop.metadata" -}}
{{- include "trainop.metadataWith" (dict "root" .) }}
{{- end }}

{{/* What is served, as a JSON list of values for --enable-scheme. Empty means the default kinds. */}}
{{- define "trainop.kinds" -}}
{{- $kinds := list }}
{{- range .Values.kinds }}
{{- $kinds = append $kinds (lower .) }}
{{- end }}
{{- $added := compact (list (and (.Values.mpi).enabled "mpijob") (and (.Values.trainJob).enabled "trainjob")) }}
{{- if and $added (not $kinds) (not (contains "-enable-scheme" (join " " .Values.args))) }}
{{- $kinds = list "default" }}
{{- end }}
{{- concat $kinds $added | uniq | toJson }}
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
{{- $tag = ternary "" (toString $tag) (kindIs "invalid" $tag) }}
{{- if .Values.image.digest }}
{{- .Values.image.repository }}{{ with $tag }}:{{ . }}{{ end }}@{{ .Values.image.digest }}
{{- else }}
{{- .Values.image.repository }}:{{ $tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* `watchNamespace`, which is one name or a list, as a JSON list. */}}
{{- define "trainop.namespaces" -}}
{{- $given := .Values.watchNamespace | default list }}
{{- ternary (list $given) $given (kindIs "string" $given) | toJson }}
{{- end }}

{{/* A role and its binding to the operator. With no `namespace`, they are cluster-wide. */}}
{{- define "trainop.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s%s" (include "trainop.fullname" .root) .suffix }}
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
    name: {{ include "trainop.fullname" $.root | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules:
  {{- toYaml $.rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
