{{- define "joinkeeper.monitors" }}
{{- $processes := include "joinkeeper.processes" . }}
{{- $groups := dict "monitoring.coreos.com" .Values.monitoring.prometheusOperator "azmonitoring.coreos.com" .Values.monitoring.azureMonitor }}
{{- range $group, $enabled := $groups }}
{{- if $enabled }}
---
apiVersion: {{ $group }}/v1
kind: PodMonitor
metadata:
  name: {{ include "joinkeeper.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "joinkeeper.labels" $ | fromYaml) $.Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  {{- if eq $group "azmonitoring.coreos.com" }}
  # Azure drops a monitor that lacks these.
  labelLimit: 63
  labelNameLengthLimit: 511
  labelValueLengthLimit: 1023
  {{- end }}
  namespaceSelector:
    matchNames: [{{ (include "joinkeeper.account" $ | fromYaml).namespace | quote }}]
  selector:
    {{- if eq $.Values.mode "sidecar" }}
    # Only joinkeeper's containers have a port of this name, and the diagnosis has a monitor of its own.
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [joinkeeper-diagnosis]}
    {{- else }}
    matchLabels:
      {{- include "joinkeeper.selector" $ | nindent 6 }}
    {{- end }}
  podMetricsEndpoints:
    - port: joinkeeper
      interval: 30s
      relabelings:
        - {action: replace, targetLabel: job, replacement: joinkeeper}
        {{- if eq $processes $.process }}
        # It tells the rules and the dashboard not to miss the other process.
        - {action: replace, targetLabel: only, replacement: {{ $.process -}} }
        {{- end }}
      {{- if eq $.process "diagnosis" }}
      # Prometheus has renamed the waiting pods' namespace, to make room for the target's.
      metricRelabelings:
        - {action: replace, sourceLabels: [exported_namespace], regex: (.+), targetLabel: namespace}
        - {action: labeldrop, regex: exported_namespace}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- include "joinkeeper.eachProcess" (dict "root" . "name" "joinkeeper.monitors") }}
{{- if .Values.monitoring.prometheusOperator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "joinkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "joinkeeper.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  {{- include "joinkeeper.alerts" . | trim | nindent 2 }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "joinkeeper.uniqueName" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "joinkeeper.labels" $ | fromYaml) (.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  joinkeeper.json: |
    {{- $.Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
