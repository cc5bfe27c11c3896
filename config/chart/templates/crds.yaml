{{- if and .Values.crds.install (not .Values.crds.register) }}
{{- $folders := list "files/crd" }}
{{- if (.Values.mpi).enabled }}
{{- $folders = append $folders "files/crd/mpi" }}
{{- end }}
{{- range $folder := $folders }}
{{- range ($.Files.Get (printf "%s/kustomization.yaml" $folder) | fromYaml).resources }}
---
{{ $.Files.Get (printf "%s/%s" $folder .) }}
{{- end }}
{{- end }}
{{- end }}
