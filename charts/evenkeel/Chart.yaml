apiVersion: v2
name: evenkeel
description: A multi-cluster Kubernetes control plane whose moves never cost a ready replica
version: 0.4.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
