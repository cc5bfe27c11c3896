apiVersion: v2
name: trainop
description: A Kubernetes operator for distributed training
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
