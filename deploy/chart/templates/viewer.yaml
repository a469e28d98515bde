# For people: all of `status` and `why`, with no Secret and no log. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "joinkeeper.name" . }}-viewer
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, events, nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joinkeeper-keeper, joinkeeper-diagnosis, cluster-info]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [get, list]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [get, list]
