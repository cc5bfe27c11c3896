# The operator without its CRDs and namespace: the part that is safe to delete.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
labels:
  - pairs:
      app.kubernetes.io/name: trainop
resources:
  - ../rbac
  - ../manager
images:
  - name: trainop
    newName: trainop
    newTag: 0.2.0
