# Gives the operator's Lease requests the priority level that Kubernetes' own controllers use for
# theirs. The lowest matchingPrecedence wins: keep this one below any other that matches the operator.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: trainop-leader-election
  labels:
    app.kubernetes.io/name: trainop
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: trainop
            namespace: kubeflow
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [kubeflow]
