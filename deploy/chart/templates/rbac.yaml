{{- define "joinkeeper.rules.tokens" }}
# RBAC cannot select Secrets by type or label. The admission policy confines the writes.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch{{ if and (ne .Values.source "aks") (not .Values.dryRun) }}, create, patch, delete{{ end }}]
{{- end }}

{{- define "joinkeeper.rules.karpenter" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ .Values.secret.name | quote }}]
  verbs: [get, list, watch{{ if not .Values.dryRun }}, patch{{ end }}]
# A peer that cannot be scheduled makes the budget refuse every eviction, and only a deletion gets past that.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch{{ if and (ne .Values.restart "never") (not .Values.dryRun) }}, delete{{ end }}]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [karpenter-leader-election]
  verbs: [get]
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [secrets, events{{ if ne .Values.restart "never" }}, pods/eviction{{ end }}]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "joinkeeper.rules.cluster-info" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-info]
  verbs: [get]
{{- end }}

{{- define "joinkeeper.rules.reader" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [list, watch]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [list, watch]
{{- end }}

{{- define "joinkeeper.rules.report" }}
# Only an apply names what it creates, so this lets it make no other ConfigMap.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [joinkeeper-{{ .process }}]
  verbs: [get{{ if not .Values.dryRun }}, create, patch{{ end }}]
{{- if eq .process "diagnosis" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [joinkeeper-keeper]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "joinkeeper.rules.workloads" }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# Karpenter says why a pod fits no NodePool in an Event in the pod's namespace, and why a launch failed in one in `default`.
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch{{ if not .Values.dryRun }}, create{{ end }}]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
- apiGroups: [karpenter.azure.com]
  resources: [aksnodeclasses]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  resourceNames: [calico-node]
  verbs: [list]
{{- end }}

{{- define "joinkeeper.rights" }}
{{- $namespace := .Values.karpenter.namespace }}
{{- if eq .process "keeper" }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "tokens" "namespace" "kube-system") }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "karpenter" "namespace" $namespace) }}
{{- else }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "workloads") }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "cluster-info" "namespace" "kube-public") }}
{{- end }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "report" "namespace" $namespace) }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "reader") }}
{{- end }}

{{- include "joinkeeper.eachProcess" (dict "root" . "name" "joinkeeper.rights") }}
