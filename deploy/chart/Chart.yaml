apiVersion: v2
name: joinkeeper
description: Keeps self-hosted Karpenter on AKS holding a bootstrap token that nodes can join with
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [karpenter, aks, bootstrap-token]
