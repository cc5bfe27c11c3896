{{- if and .Values.crds.install (not .Values.crds.register) }}
{{- range (.Files.Get "files/crd/kustomization.yaml" | fromYaml).resources }}
---
{{ $.Files.Get (printf "files/crd/%s" .) }}
{{- end }}
{{- end }}
