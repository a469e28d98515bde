{{- /*
CEL for the first 24 bytes of a Secret's value, as text. A policy sees data as base64 and has no decoder, so this
works out each byte from the two sextets that hold it. Bytes that no token or date needs become `?`.
*/}}
{{- define "joinkeeper.decode" -}}
[string({{ . }}).replace('=', '').split('')
.map(letter, 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(letter))]
.map(sextets, {{ until 24 | toJson }}.filter(i, i < size(sextets) * 3 / 4)
.map(i, (sextets[i * 4 / 3] * 64 + sextets[i * 4 / 3 + 1]) / [16, 4, 1][i % 3] % 256))[0]
.map(byte, byte < 45 || byte > 122 ? '?'
: '-.?0123456789:?????????????????????????T????????????abcdefghijklmnopqrstuvwxyz'.charAt(byte - 45)).join()
{{- end }}

{{- /* The `key=value` terms of a label selector, as JSON. Its other terms are left to joinkeeper. */}}
{{- define "joinkeeper.requiredLabels" -}}
{{- $labels := dict }}
{{- range nospace . | splitList "," }}
{{- if regexMatch "^[A-Za-z0-9./_-]+==?[A-Za-z0-9._-]+$" . }}
{{- $_ := set $labels (splitList "=" . | first) (splitList "=" . | last) }}
{{- end }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{- define "joinkeeper.policy" }}
{{- $maxAge := include "joinkeeper.maxTokenAge" . }}
{{- if lt (atoi $maxAge) (include "joinkeeper.seconds" .Values.tokenTtl | atoi) }}
{{- fail "maxTokenAge must be at least tokenTtl" }}
{{- end }}
{{- if include "joinkeeper.hasPolicy" . }}
{{- $account := include "joinkeeper.account" . | fromYaml }}
{{- $karpenter := .Values.karpenter }}
{{- $target := printf "%s/%s" $karpenter.namespace .Values.secret.name }}
{{- $key := .Values.secret.key }}
{{- $sidecar := eq .Values.mode "sidecar" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "joinkeeper.uniqueName" . }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        # In sidecar mode pods are left out, because Karpenter drains nodes with this account.
        resources: [secrets{{ if not $sidecar }}, pods, pods/eviction{{ end }}]
  matchConditions:
    - name: joinkeeper-only
      expression: request.userInfo.username == 'system:serviceaccount:{{ $account.namespace }}:{{ $account.name }}'
  variables:
    - name: isSecret
      expression: request.resource.resource == 'secrets'
    # An update is judged before and after, so that no Secret can be relabelled into reach.
    - name: versions
      expression: "[dyn(object), dyn(oldObject)].filter(version, version != null)"
    - name: isTarget
      expression: >-
        request.operation != 'DELETE' && request.namespace + '/' + dyn(object).metadata.name == '{{ $target }}'
        && (request.operation == 'UPDATE' || dyn(object).type == 'Opaque')
    {{- if $sidecar }}
    # Karpenter keeps its webhook's certificate with this account.
    - name: isCertificate
      expression: request.operation == 'UPDATE' && request.namespace + '/' + request.name == '{{ $karpenter.namespace }}/{{ $karpenter.name }}-cert'
    {{- end }}
    - name: isOwnToken
      expression: >-
        {{ ne .Values.source "aks" }} && request.namespace == 'kube-system' && variables.versions.all(secret,
        secret.metadata.name.matches('^bootstrap-token-zz[a-z0-9]{4}$')
        && secret.type == 'bootstrap.kubernetes.io/token'
        && secret.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'joinkeeper'
        && secret.metadata.?annotations[?'joinkeeper/target'].orValue('') == '{{ $target }}')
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
    {{- range $name, $data := dict "expiry" "data" "oldExpiry" "oldData" }}
    - name: {{ $name }}
      expression: >-
        timestamp({{ include "joinkeeper.decode" (printf "variables.%s['expiration']" $data) | indent 8 | trim }}
        .substring(0, 19) + 'Z')
    {{- end }}
  validations:
    - expression: "!variables.isSecret || variables.isTarget || variables.isOwnToken{{ if $sidecar }} || variables.isCertificate{{ end }}"
      message: joinkeeper may write only Secret {{ $target }} and its own bootstrap tokens
    # An owner that does not exist would have the garbage collector delete the Secret.
    - expression: >-
        !variables.isSecret || request.operation == 'DELETE' || dyn(object).metadata.?ownerReferences.orValue([])
        == (request.operation == 'UPDATE' ? dyn(oldObject).metadata.?ownerReferences.orValue([]) : []){{ if $sidecar }} || variables.isCertificate{{ end }}
      message: joinkeeper may not change who owns a Secret
    # Such a Secret could not be repaired, nor such a token retired.
    - expression: >-
        !variables.isSecret || request.operation == 'DELETE' || !dyn(object).?immutable.orValue(false)
        || request.operation == 'UPDATE' && dyn(oldObject).?immutable.orValue(false)
      message: joinkeeper may not make a Secret immutable
    # With `envFrom`, any other key would become one of Karpenter's settings.
    - expression: "!variables.isSecret || !variables.isTarget || variables.changed.all(key, key == '{{ $key }}')"
      message: joinkeeper may write only the key {{ $key }} of Secret {{ $target }} (the chart's secret.key)
    # Karpenter pastes the value, unescaped, into the script that each new VM runs as root.
    - expression: >-
        !variables.isSecret || !variables.isTarget || !('{{ $key }}' in variables.changed)
        || {{ include "joinkeeper.decode" (printf "variables.data[?'%s'].orValue('')" $key) | indent 8 | trim }}
        .matches('^[a-z0-9]{6}[.][a-z0-9]{16}$')
      message: joinkeeper may write only a well-formed bootstrap token into Secret {{ $target }}
    # Karpenter's install script copies these two from a token's Secret, unchecked, into that same value.
    - expression: >-
        !variables.writesToken || variables.changed.all(key, !(key in ['token-id', 'token-secret'])
        || {{ include "joinkeeper.decode" "variables.data[?key].orValue('')" | indent 8 | trim }}
        .matches(key == 'token-id' ? '^[a-z0-9]{6}$' : '^[a-z0-9]{16}$'))
      message: joinkeeper's tokens must be well-formed
    - expression: >-
        !variables.writesToken || variables.data[?'usage-bootstrap-authentication'].orValue('') == '{{ b64enc "true" }}'
        && variables.data.all(key, key in ['token-id', 'token-secret', 'usage-bootstrap-authentication', 'expiration', 'auth-extra-groups'])
      message: joinkeeper's tokens are for authentication only
    - expression: "!variables.writesToken || size(variables.data[?'expiration'].orValue('')) > 0"
      message: joinkeeper's tokens must expire
    # 28 letters leave no room for an offset. The minute allows for clocks that differ. An expiry may always
    # be brought forward, so that a token made under a longer setting can be retired.
    - expression: >-
        !variables.writesToken || size(variables.data[?'expiration'].orValue('')) == 0
        || size(variables.data['expiration']) == 28 && (
        variables.expiry <= timestamp(dyn(object).metadata.creationTimestamp) + duration('{{ $maxAge }}s') + duration('1m')
        || request.operation == 'UPDATE'
        && (size(variables.oldData[?'expiration'].orValue('')) == 0 || variables.expiry <= variables.oldExpiry))
      message: joinkeeper's tokens must expire within {{ .Values.maxTokenAge | default (printf "three times %s" .Values.tokenTtl) }} of their creation (the chart's maxTokenAge)
    - expression: >-
        !variables.writesToken || variables.data[?'auth-extra-groups'].orValue('') == (request.operation == 'UPDATE'
        ? variables.oldData[?'auth-extra-groups'].orValue('') : '{{ join "," .Values.tokenGroups | b64enc }}')
      message: joinkeeper's tokens carry only the groups in the chart's tokenGroups
    # Kubernetes cuts a pod's name at 58 characters, wherever that falls, before it adds the last five.
    - expression: >-
        variables.isSecret || request.namespace == '{{ $karpenter.namespace }}'
        && (request.name.matches('^{{ replace "." "[.]" $karpenter.name }}-[a-z0-9]{1,10}-[a-z0-9]{5}$')
        || size(request.name) == 63 && request.name.matches('^{{ printf "%s-" $karpenter.name | trunc 58 | replace "." "[.]" }}[a-z0-9]{5,15}$'))
      message: joinkeeper may restart only pods of Deployment {{ $karpenter.namespace }}/{{ $karpenter.name }} (the chart's karpenter.name)
    {{- if not $sidecar }}
    {{- /* An eviction shows only the pod's name, but a deletion shows its labels too. */}}
    {{- range $label, $value := include "joinkeeper.requiredLabels" $karpenter.selector | fromJson }}
    - expression: >-
        variables.isSecret || request.operation != 'DELETE'
        || dyn(oldObject).metadata.?labels[?{{ squote $label }}].orValue('') == {{ squote $value }}
      message: joinkeeper may delete only pods with the label {{ $label }}={{ $value }} (the chart's karpenter.selector)
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "joinkeeper.uniqueName" . }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ include "joinkeeper.uniqueName" . }}
  validationActions: [Deny]
{{- end }}
{{- end }}

{{- include "joinkeeper.policy" . }}
