{{- if and (has "trainjob" (include "trainop.kinds" . | fromJsonArray)) (dig "runtimes" true (.Values.trainJob | default dict)) }}
{{- /* The SDK's namespace may exist already, and is then not this release's to own. */}}
{{- $found := lookup "v1" "Namespace" "" "kubeflow-system" }}
{{- range (.Files.Get "files/trainer/kustomization.yaml" | fromYaml).resources }}
{{- if not (and $found (eq . "sdk_namespace.yaml")) }}
---
{{ $.Files.Get (printf "files/trainer/%s" .) }}
{{- end }}
{{- end }}
{{- end }}
