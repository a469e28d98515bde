{{/* The names of the processes that are on, with a space between them. `--reuse-values` gives the switches no default. */}}
{{- define "joinkeeper.processes" -}}
{{- $names := list }}
{{- range $name := list "keeper" "diagnosis" }}
{{- if dig "enabled" true (get $.Values $name | default dict) }}
{{- $names = append $names $name }}
{{- end }}
{{- end }}
{{- join " " $names | required "keeper.enabled and diagnosis.enabled are both false, which leaves nothing to install" }}
{{- end }}

{{- define "joinkeeper.hasKeeper" -}}
{{- if contains "keeper" (include "joinkeeper.processes" .) }}true{{ end -}}
{{- end }}

{{/*
Includes the template `name` for each process of `root` that is on. The diagnosis's context has its own account, is
never a sidecar, and knows nothing of Azure.
*/}}
{{- define "joinkeeper.eachProcess" -}}
{{- $root := .root }}
{{- range include "joinkeeper.processes" $root | splitList " " }}
{{- $context := dict "process" . "Values" $root.Values "Release" $root.Release "Chart" $root.Chart "Capabilities" $root.Capabilities }}
{{- if eq . "diagnosis" }}
{{- $values := omit $root.Values "mode" "azure" "serviceAccount" }}
{{- $_ := set $values "mode" "deployment" }}
{{- $_ = set $values "azure" dict }}
{{- $_ = set $values "serviceAccount" (($root.Values.diagnosis).serviceAccount | default dict) }}
{{- $_ = set $context "Values" $values }}
{{- $_ = set $context "part" . }}
{{- if and (include "joinkeeper.hasKeeper" $root) (eq (include "joinkeeper.account" $root) (include "joinkeeper.account" $context)) }}
{{- fail "diagnosis.serviceAccount.name is the keeper's account, which may read Secrets; give it another" }}
{{- end }}
{{- end }}
{{- include $.name $context }}
{{- end }}
{{- end }}

{{/* A template's context may have a `part`, diagnosis or uninstall, whose objects get names and labels of their own. */}}
{{- define "joinkeeper.name" -}}
{{- $name := ternary .Release.Name (printf "%s-joinkeeper" .Release.Name) (contains "joinkeeper" .Release.Name) }}
{{- if .part }}{{ trunc 53 $name }}-{{ .part }}{{ else }}{{ $name }}{{ end -}}
{{- end }}

{{/* For objects outside the release's namespace, so that two installs do not collide. */}}
{{- define "joinkeeper.uniqueName" -}}
{{ include "joinkeeper.name" . }}{{ if ne .Release.Namespace "kube-system" }}-{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{- define "joinkeeper.selector" -}}
app.kubernetes.io/name: joinkeeper{{ with .part }}-{{ . }}{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "joinkeeper.labels" -}}
{{- $own := set (include "joinkeeper.selector" . | fromYaml) "app.kubernetes.io/version" .Chart.AppVersion }}
{{- merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* The value `affinity`, with joinkeeper's own needs added to each of its alternatives. */}}
{{- define "joinkeeper.affinity" -}}
{{- /* It must not depend on the nodes that it keeps able to join. */}}
{{- $needs := list
  (dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist")
  (dict "key" "kubernetes.io/os" "operator" "In" "values" (list "linux")) }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $anywhere := dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" (list dict))) }}
{{- $affinity := merge (deepCopy (.Values.affinity | default dict)) $anywhere }}
{{- range index $affinity.nodeAffinity $required "nodeSelectorTerms" }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $needs) }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}

{{/* The account that the keeper, or the context's part, runs as. */}}
{{- define "joinkeeper.account" -}}
{{- if eq .Values.mode "sidecar" -}}
name: {{ .Values.karpenter.serviceAccount | quote }}
namespace: {{ .Values.karpenter.namespace | quote }}
{{- else -}}
name: {{ (.Values.serviceAccount).name | default (include "joinkeeper.name" .) | quote }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- define "joinkeeper.hasPolicy" -}}
{{- if and (include "joinkeeper.hasKeeper" .) .Values.admissionPolicy.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end }}

{{/* Whether there is a token to hand back, and an image to do it with. A sidecar's image is not in these values unless it is set. */}}
{{- define "joinkeeper.handsBack" -}}
{{- $hasImage := or (eq .Values.mode "deployment") (ne .Values.image.repository "joinkeeper") }}
{{- if and (include "joinkeeper.hasKeeper" .) $hasImage (ne .Values.source "aks") (not .Values.dryRun) }}true{{ end -}}
{{- end }}

{{/* The command that prints a report's findings. Takes the `namespace` and the `process`. */}}
{{- define "joinkeeper.printFindings" -}}
kubectl -n {{ .namespace }} get configmap joinkeeper-{{ .process }} -o jsonpath='{.data.findings}'
{{- end }}

{{/* A duration such as 1h30m, in seconds. */}}
{{- define "joinkeeper.seconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 "w" 604800000 }}
{{- $total := 0 }}
{{- range regexFindAll "[0-9]+[a-z]+" . -1 }}
{{- $total = add $total (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]+" .))) }}
{{- end }}
{{- div $total 1000 }}
{{- end }}

{{/* In seconds. */}}
{{- define "joinkeeper.maxTokenAge" -}}
{{- if .Values.maxTokenAge }}
{{- include "joinkeeper.seconds" .Values.maxTokenAge }}
{{- else }}
{{- mul 3 (include "joinkeeper.seconds" .Values.tokenTtl) }}
{{- end }}
{{- end }}

{{/* A role with its binding. Takes `root`, the `suffix` that names its rules, and a `namespace` unless it is cluster-wide. */}}
{{- define "joinkeeper.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $name := printf "%s-%s" (include "joinkeeper.uniqueName" .root) .suffix }}
{{- range $binding := list false true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ if $binding }}Binding{{ end }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "joinkeeper.labels" $.root | nindent 4 }}
{{- if $binding }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    {{- include "joinkeeper.account" $.root | nindent 4 }}
{{- else }}
rules:
  {{- include (printf "joinkeeper.rules.%s" $.suffix) $.root | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
