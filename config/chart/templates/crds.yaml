{{- if and .Values.crds.install (not .Values.crds.register) }}
{{- $kinds := include "trainop.kinds" . | fromJsonArray }}
{{- $defaults := (.Files.Get "files/crd/kustomization.yaml" | fromYaml).resources }}
{{- $files := ternary $defaults (list) (or (not .Values.kinds) (has "default" $kinds)) }}
{{- range $kind := $kinds }}
{{- /* TrainJob's are in a folder that neither pattern covers. See trainJob in values.yaml. */}}
{{- range $path, $_ := $.Files.Glob (printf "files/crd/{*,mpi/*}_%ss.yaml" $kind) }}
{{- $files = append $files (trimPrefix "files/crd/" $path) }}
{{- end }}
{{- end }}
{{- range uniq $files }}
---
{{ $.Files.Get (printf "files/crd/%s" .) }}
{{- end }}
{{- end }}
