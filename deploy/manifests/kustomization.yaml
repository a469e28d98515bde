# The chart's defaults, for Kubernetes 1.30 or later. Name your own image here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - joinkeeper.yaml
  - list.yaml
images:
  - name: joinkeeper
    newName: joinkeeper
    newTag: 0.2.0

# The rest lets an overlay set namePrefix, nameSuffix and namespace.
configurations:
  - references.yaml
# Kustomize warns that vars are deprecated. Keep them: replacements run before an overlay has renamed anything.
vars:
  - name: JOINKEEPER_ACCOUNT
    objref: {apiVersion: v1, kind: ServiceAccount, name: joinkeeper}
  - name: JOINKEEPER_DIAGNOSIS_ACCOUNT
    objref: {apiVersion: v1, kind: ServiceAccount, name: joinkeeper-diagnosis}
  - name: JOINKEEPER_NAMESPACE
    objref: {apiVersion: v1, kind: ServiceAccount, name: joinkeeper}
    fieldref: {fieldPath: metadata.namespace}
patches:
  # The policy names the account inside an expression, where kustomize would not rename it.
  - target: {kind: ValidatingAdmissionPolicy}
    patch: |
      - op: replace
        path: /spec/matchConditions/0/expression
        value: request.userInfo.username == 'system:serviceaccount:$(JOINKEEPER_NAMESPACE):$(JOINKEEPER_ACCOUNT)'
  # A Role works only in its own namespace. An overlay moves every object, but not the items of a List.
  - target: {kind: Role|RoleBinding}
    patch: |
      {$patch: delete, kind: Role, metadata: {name: any}}
  - target: {kind: List}
    path: roles.yaml
