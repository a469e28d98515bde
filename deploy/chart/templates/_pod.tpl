{{/* What all of the chart's pods have in common. */}}

{{- define "joinkeeper.serviceAccount" }}
{{- /* After `helm upgrade --reuse-values`, a value that is newer than the release has no default. */}}
{{- $account := .Values.serviceAccount | default dict }}
{{- if dig "create" true $account }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "joinkeeper.account" . | nindent 2 }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
  {{- $annotations := deepCopy ($account.annotations | default dict) }}
  {{- with .Values.azure.clientId }}
  {{- $_ := set $annotations "azure.workload.identity/client-id" . }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "joinkeeper.podMetadata" -}}
labels:
  {{- $labels := mergeOverwrite (include "joinkeeper.labels" . | fromYaml) (.Values.podLabels | default dict) }}
  {{- if .Values.azure.clientId }}
  {{- $labels = merge $labels (dict "azure.workload.identity/use" "true") }}
  {{- end }}
  {{- toYaml $labels | nindent 2 }}
annotations:
  {{- /* AKS then gives the pod the API server's name in place of its address, which a layer-7 firewall needs. */}}
  {{- $byName := dict "kubernetes.azure.com/set-kube-service-host-fqdn" "true" }}
  {{- toYaml (mergeOverwrite $byName (.Values.podAnnotations | default dict)) | nindent 2 }}
{{- end }}

{{- define "joinkeeper.podSpec" -}}
serviceAccountName: {{ (include "joinkeeper.account" . | fromYaml).name | quote }}
priorityClassName: {{ .Values.priorityClassName | quote }}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
affinity:
  {{- include "joinkeeper.affinity" . | nindent 2 }}
{{- with .Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.extraVolumes }}
volumes:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{- define "joinkeeper.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with .Values.extraVolumeMounts }}
volumeMounts:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The flags that say which Karpenter and which Secret. */}}
{{- define "joinkeeper.targetArgs" -}}
- --namespace={{ .Values.karpenter.namespace }}
- {{ printf "--selector=%s" .Values.karpenter.selector | quote }}
- --secret-name={{ .Values.secret.name }}
- --secret-key={{ .Values.secret.key }}
{{- end }}
