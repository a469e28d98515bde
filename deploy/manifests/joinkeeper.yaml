# Made by deploy/render from deploy/chart. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "joinkeeper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "joinkeeper-diagnosis"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joinkeeper-reader
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joinkeeper-diagnosis-workloads
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Karpenter says why a pod fits no NodePool in an Event in the pod's namespace, and why a launch failed in one in `default`.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joinkeeper-diagnosis-reader
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
---
# For people: all of `status` and `why`, with no Secret and no log. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joinkeeper-viewer
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joinkeeper-reader
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: joinkeeper-reader
subjects:
  - kind: ServiceAccount
    name: "joinkeeper"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joinkeeper-diagnosis-workloads
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: joinkeeper-diagnosis-workloads
subjects:
  - kind: ServiceAccount
    name: "joinkeeper-diagnosis"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joinkeeper-diagnosis-reader
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: joinkeeper-diagnosis-reader
subjects:
  - kind: ServiceAccount
    name: "joinkeeper-diagnosis"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joinkeeper-tokens
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
rules:
  # RBAC cannot select Secrets by type or label. The admission policy confines the writes.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joinkeeper-karpenter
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
  # A peer that cannot be scheduled makes the budget refuse every eviction, and only a deletion gets past that.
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joinkeeper-report
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
rules:
  # Only an apply names what it creates, so this lets it make no other ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joinkeeper-keeper]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joinkeeper-diagnosis-cluster-info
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joinkeeper-diagnosis-report
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
rules:
  # Only an apply names what it creates, so this lets it make no other ConfigMap.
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joinkeeper-tokens
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: joinkeeper-tokens
subjects:
  - kind: ServiceAccount
    name: "joinkeeper"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joinkeeper-karpenter
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: joinkeeper-karpenter
subjects:
  - kind: ServiceAccount
    name: "joinkeeper"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joinkeeper-report
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: joinkeeper-report
subjects:
  - kind: ServiceAccount
    name: "joinkeeper"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joinkeeper-diagnosis-cluster-info
  namespace: "kube-public"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: joinkeeper-diagnosis-cluster-info
subjects:
  - kind: ServiceAccount
    name: "joinkeeper-diagnosis"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joinkeeper-diagnosis-report
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: joinkeeper-diagnosis-report
subjects:
  - kind: ServiceAccount
    name: "joinkeeper-diagnosis"
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: joinkeeper
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  # Two copies may run at once. With no pod allowed to be unavailable, `helm --wait` waits for readiness.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: joinkeeper
      app.kubernetes.io/instance: "joinkeeper"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: joinkeeper
        app.kubernetes.io/name: joinkeeper
        app.kubernetes.io/version: 0.2.0
      annotations:
        kubernetes.azure.com/set-kube-service-host-fqdn: "true"
    spec:
      serviceAccountName: "joinkeeper"
      priorityClassName: "system-cluster-critical"
      enableServiceLinks: false
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
              - key: kubernetes.io/os
                operator: In
                values:
                - linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: joinkeeper
          image: "joinkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 24Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - run
            - --only=keeper
            - --namespace=kube-system
            - "--selector=app.kubernetes.io/name=karpenter"
            - --secret-name=karpenter-bootstrap-token
            - --secret-key=token
            - --recheck-interval=1m
            - --join-timeout=5m
            - --log-level=info
            - --source=auto
            - --token-ttl=30d
            - --overlap=1h
            - --rotate-on=node-image-upgrade,cluster-start
            - --restart=evict
            - --max-restarts-per-hour=6
            - --max-restart-delay=1h
            - --admission-policy
          ports:
            - {name: joinkeeper, containerPort: 9810}
          livenessProbe:
            httpGet: {path: /healthz, port: joinkeeper}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: joinkeeper}
            periodSeconds: 3
            timeoutSeconds: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: joinkeeper-diagnosis
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper-diagnosis
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  # Two copies may run at once. With no pod allowed to be unavailable, `helm --wait` waits for readiness.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: joinkeeper-diagnosis
      app.kubernetes.io/instance: "joinkeeper"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: joinkeeper
        app.kubernetes.io/name: joinkeeper-diagnosis
        app.kubernetes.io/version: 0.2.0
      annotations:
        kubernetes.azure.com/set-kube-service-host-fqdn: "true"
    spec:
      serviceAccountName: "joinkeeper-diagnosis"
      priorityClassName: "system-cluster-critical"
      enableServiceLinks: false
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
              - key: kubernetes.io/os
                operator: In
                values:
                - linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: joinkeeper
          image: "joinkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 24Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - run
            - --only=diagnosis
            - --namespace=kube-system
            - "--selector=app.kubernetes.io/name=karpenter"
            - --secret-name=karpenter-bootstrap-token
            - --secret-key=token
            - --recheck-interval=1m
            - --join-timeout=5m
            - --log-level=info
          ports:
            - {name: joinkeeper, containerPort: 9810}
          livenessProbe:
            httpGet: {path: /healthz, port: joinkeeper}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: joinkeeper}
            periodSeconds: 3
            timeoutSeconds: 3
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joinkeeper
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        # In sidecar mode pods are left out, because Karpenter drains nodes with this account.
        resources: [secrets, pods, pods/eviction]
  matchConditions:
    - name: joinkeeper-only
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:joinkeeper'
  variables:
    - name: isSecret
      expression: request.resource.resource == 'secrets'
    # An update is judged before and after, so that no Secret can be relabelled into reach.
    - name: versions
      expression: "[dyn(object), dyn(oldObject)].filter(version, version != null)"
    - name: isTarget
      expression: >-
        request.operation != 'DELETE' && request.namespace + '/' + dyn(object).metadata.name == 'kube-system/karpenter-bootstrap-token'
        && (request.operation == 'UPDATE' || dyn(object).type == 'Opaque')
    - name: isOwnToken
      expression: >-
        true && request.namespace == 'kube-system' && variables.versions.all(secret,
        secret.metadata.name.matches('^bootstrap-token-zz[a-z0-9]{4}$')
        && secret.type == 'bootstrap.kubernetes.io/token'
        && secret.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'joinkeeper'
        && secret.metadata.?annotations[?'joinkeeper/target'].orValue('') == 'kube-system/karpenter-bootstrap-token')
    - name: writesToken
      expression: variables.isSecret && request.operation != 'DELETE' && variables.isOwnToken
    - name: data
      expression: dyn(object).?data.orValue({})
    - name: oldData
      expression: "request.operation == 'UPDATE' ? dyn(oldObject).?data.orValue({}) : {}"
    # The keys that this write adds, changes or removes. What another writer left is not held against it.
    - name: changed
      expression: >-
        variables.data.filter(key, !(key in variables.oldData) || variables.data[key] != variables.oldData[key])
        + variables.oldData.filter(key, !(key in variables.data))
    - name: expiry
      expression: >-
        timestamp([string(variables.data['expiration']).replace('=', '').split('')
        .map(letter, 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(letter))]
        .map(sextets, [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23].filter(i, i < size(sextets) * 3 / 4)
        .map(i, (sextets[i * 4 / 3] * 64 + sextets[i * 4 / 3 + 1]) / [16, 4, 1][i % 3] % 256))[0]
        .map(byte, byte < 45 || byte > 122 ? '?'
        : '-.?0123456789:?????????????????????????T????????????abcdefghijklmnopqrstuvwxyz'.charAt(byte - 45)).join()
        .substring(0, 19) + 'Z')
    - name: oldExpiry
      expression: >-
        timestamp([string(variables.oldData['expiration']).replace('=', '').split('')
        .map(letter, 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(letter))]
        .map(sextets, [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23].filter(i, i < size(sextets) * 3 / 4)
        .map(i, (sextets[i * 4 / 3] * 64 + sextets[i * 4 / 3 + 1]) / [16, 4, 1][i % 3] % 256))[0]
        .map(byte, byte < 45 || byte > 122 ? '?'
        : '-.?0123456789:?????????????????????????T????????????abcdefghijklmnopqrstuvwxyz'.charAt(byte - 45)).join()
        .substring(0, 19) + 'Z')
  validations:
    - expression: "!variables.isSecret || variables.isTarget || variables.isOwnToken"
      message: joinkeeper may write only Secret kube-system/karpenter-bootstrap-token and its own bootstrap tokens
    # An owner that does not exist would have the garbage collector delete the Secret.
    - expression: >-
        !variables.isSecret || request.operation == 'DELETE' || dyn(object).metadata.?ownerReferences.orValue([])
        == (request.operation == 'UPDATE' ? dyn(oldObject).metadata.?ownerReferences.orValue([]) : [])
      message: joinkeeper may not change who owns a Secret
    # Such a Secret could not be repaired, nor such a token retired.
    - expression: >-
        !variables.isSecret || request.operation == 'DELETE' || !dyn(object).?immutable.orValue(false)
        || request.operation == 'UPDATE' && dyn(oldObject).?immutable.orValue(false)
      message: joinkeeper may not make a Secret immutable
    # With `envFrom`, any other key would become one of Karpenter's settings.
    - expression: "!variables.isSecret || !variables.isTarget || variables.changed.all(key, key == 'token')"
      message: joinkeeper may write only the key token of Secret kube-system/karpenter-bootstrap-token (the chart's secret.key)
    # Karpenter pastes the value, unescaped, into the script that each new VM runs as root.
    - expression: >-
        !variables.isSecret || !variables.isTarget || !('token' in variables.changed)
        || [string(variables.data[?'token'].orValue('')).replace('=', '').split('')
        .map(letter, 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(letter))]
        .map(sextets, [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23].filter(i, i < size(sextets) * 3 / 4)
        .map(i, (sextets[i * 4 / 3] * 64 + sextets[i * 4 / 3 + 1]) / [16, 4, 1][i % 3] % 256))[0]
        .map(byte, byte < 45 || byte > 122 ? '?'
        : '-.?0123456789:?????????????????????????T????????????abcdefghijklmnopqrstuvwxyz'.charAt(byte - 45)).join()
        .matches('^[a-z0-9]{6}[.][a-z0-9]{16}$')
      message: joinkeeper may write only a well-formed bootstrap token into Secret kube-system/karpenter-bootstrap-token
    # Karpenter's install script copies these two from a token's Secret, unchecked, into that same value.
    - expression: >-
        !variables.writesToken || variables.changed.all(key, !(key in ['token-id', 'token-secret'])
        || [string(variables.data[?key].orValue('')).replace('=', '').split('')
        .map(letter, 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(letter))]
        .map(sextets, [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23].filter(i, i < size(sextets) * 3 / 4)
        .map(i, (sextets[i * 4 / 3] * 64 + sextets[i * 4 / 3 + 1]) / [16, 4, 1][i % 3] % 256))[0]
        .map(byte, byte < 45 || byte > 122 ? '?'
        : '-.?0123456789:?????????????????????????T????????????abcdefghijklmnopqrstuvwxyz'.charAt(byte - 45)).join()
        .matches(key == 'token-id' ? '^[a-z0-9]{6}$' : '^[a-z0-9]{16}$'))
      message: joinkeeper's tokens must be well-formed
    - expression: >-
        !variables.writesToken || variables.data[?'usage-bootstrap-authentication'].orValue('') == 'dHJ1ZQ=='
        && variables.data.all(key, key in ['token-id', 'token-secret', 'usage-bootstrap-authentication', 'expiration', 'auth-extra-groups'])
      message: joinkeeper's tokens are for authentication only
    - expression: "!variables.writesToken || size(variables.data[?'expiration'].orValue('')) > 0"
      message: joinkeeper's tokens must expire
    # 28 letters leave no room for an offset. The minute allows for clocks that differ. An expiry may always
    # be brought forward, so that a token made under a longer setting can be retired.
    - expression: >-
        !variables.writesToken || size(variables.data[?'expiration'].orValue('')) == 0
        || size(variables.data['expiration']) == 28 && (
        variables.expiry <= timestamp(dyn(object).metadata.creationTimestamp) + duration('7776000s') + duration('1m')
        || request.operation == 'UPDATE'
        && (size(variables.oldData[?'expiration'].orValue('')) == 0 || variables.expiry <= variables.oldExpiry))
      message: joinkeeper's tokens must expire within three times 30d of their creation (the chart's maxTokenAge)
    - expression: >-
        !variables.writesToken || variables.data[?'auth-extra-groups'].orValue('') == (request.operation == 'UPDATE'
        ? variables.oldData[?'auth-extra-groups'].orValue('') : '')
      message: joinkeeper's tokens carry only the groups in the chart's tokenGroups
    # Kubernetes cuts a pod's name at 58 characters, wherever that falls, before it adds the last five.
    - expression: >-
        variables.isSecret || request.namespace == 'kube-system'
        && (request.name.matches('^karpenter-[a-z0-9]{1,10}-[a-z0-9]{5}$')
        || size(request.name) == 63 && request.name.matches('^karpenter-[a-z0-9]{5,15}$'))
      message: joinkeeper may restart only pods of Deployment kube-system/karpenter (the chart's karpenter.name)
    - expression: >-
        variables.isSecret || request.operation != 'DELETE'
        || dyn(oldObject).metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'karpenter'
      message: joinkeeper may delete only pods with the label app.kubernetes.io/name=karpenter (the chart's karpenter.selector)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joinkeeper
  labels:
    app.kubernetes.io/instance: joinkeeper
    app.kubernetes.io/name: joinkeeper
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: joinkeeper
  validationActions: [Deny]
