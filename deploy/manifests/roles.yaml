# Made by deploy/render from deploy/chart. Do not edit.
- op: add
  path: /items
  value:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-tokens
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      rules:
        - apiGroups: [""]
          resources: [secrets]
          verbs: [get, list, watch, create, patch, delete]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-karpenter
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      rules:
        - apiGroups: [""]
          resources: [secrets]
          resourceNames: ["karpenter-bootstrap-token"]
          verbs: [get, list, watch, patch]
        - apiGroups: [""]
          resources: [pods]
          verbs: [list, watch, delete]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [list, watch]
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          resourceNames: [karpenter-leader-election]
          verbs: [get]
        - apiGroups: [""]
          resources: [secrets, events, pods/eviction]
          verbs: [create]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-report
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      rules:
        - apiGroups: [""]
          resources: [configmaps]
          resourceNames: [joinkeeper-keeper]
          verbs: [get, create, patch]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-cluster-info
        namespace: "kube-public"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper-diagnosis
          app.kubernetes.io/version: 0.2.0
      rules:
        - apiGroups: [""]
          resources: [configmaps]
          resourceNames: [cluster-info]
          verbs: [get]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-report
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper-diagnosis
          app.kubernetes.io/version: 0.2.0
      rules:
        - apiGroups: [""]
          resources: [configmaps]
          resourceNames: [joinkeeper-diagnosis]
          verbs: [get, create, patch]
        - apiGroups: [""]
          resources: [configmaps]
          resourceNames: [joinkeeper-keeper]
          verbs: [get, list, watch]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [list, watch]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-tokens
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: $(JOINKEEPER_ACCOUNT)-tokens
      subjects:
        - kind: ServiceAccount
          name: "$(JOINKEEPER_ACCOUNT)"
          namespace: "$(JOINKEEPER_NAMESPACE)"
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-karpenter
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: $(JOINKEEPER_ACCOUNT)-karpenter
      subjects:
        - kind: ServiceAccount
          name: "$(JOINKEEPER_ACCOUNT)"
          namespace: "$(JOINKEEPER_NAMESPACE)"
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-report
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper
          app.kubernetes.io/version: 0.2.0
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: $(JOINKEEPER_ACCOUNT)-report
      subjects:
        - kind: ServiceAccount
          name: "$(JOINKEEPER_ACCOUNT)"
          namespace: "$(JOINKEEPER_NAMESPACE)"
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-cluster-info
        namespace: "kube-public"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper-diagnosis
          app.kubernetes.io/version: 0.2.0
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-cluster-info
      subjects:
        - kind: ServiceAccount
          name: "$(JOINKEEPER_DIAGNOSIS_ACCOUNT)"
          namespace: "$(JOINKEEPER_NAMESPACE)"
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-report
        namespace: "kube-system"
        labels:
          app.kubernetes.io/instance: joinkeeper
          app.kubernetes.io/name: joinkeeper-diagnosis
          app.kubernetes.io/version: 0.2.0
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: $(JOINKEEPER_ACCOUNT)-diagnosis-report
      subjects:
        - kind: ServiceAccount
          name: "$(JOINKEEPER_DIAGNOSIS_ACCOUNT)"
          namespace: "$(JOINKEEPER_NAMESPACE)"
