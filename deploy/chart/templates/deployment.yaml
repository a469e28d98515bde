{{- define "joinkeeper.keeperArgs" -}}
- --source={{ .Values.source }}
- --token-ttl={{ .Values.tokenTtl }}
{{- with .Values.maxTokenAge }}
- --max-token-age={{ . }}
{{- end }}
{{- range .Values.tokenGroups }}
- --token-group={{ . }}
{{- end }}
- --overlap={{ .Values.overlap }}
- --rotate-on={{ join "," .Values.rotateOn | default "none" }}
- --restart={{ .Values.restart }}
- --max-restarts-per-hour={{ .Values.maxRestartsPerHour }}
- --max-restart-delay={{ .Values.maxRestartDelay }}
{{- if include "joinkeeper.hasPolicy" . }}
- --admission-policy
{{- end }}
{{- with .Values.azure }}
{{- if .clusterId }}
- {{ printf "--azure-cluster-id=%s" .clusterId | quote }}
- --azure-credential={{ .credential }}
- {{ printf "--azure-endpoint=%s" .endpoint | quote }}
- {{ printf "--azure-api-version=%s" .apiVersion | quote }}
- --azure-poll-interval={{ .pollInterval }}
{{- end }}
{{- end }}
{{- end }}

{{- define "joinkeeper.deployment" }}
{{- if eq .Values.mode "deployment" }}
{{- include "joinkeeper.serviceAccount" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "joinkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # Two copies may run at once. With no pod allowed to be unavailable, `helm --wait` waits for readiness.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "joinkeeper.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "joinkeeper.podMetadata" . | nindent 6 }}
    spec:
      {{- include "joinkeeper.podSpec" . | nindent 6 }}
      containers:
        - name: joinkeeper
          {{- include "joinkeeper.container" . | nindent 10 }}
          args:
            - run
            - --only={{ .process }}
            {{- include "joinkeeper.targetArgs" . | nindent 12 }}
            - --recheck-interval={{ .Values.recheckInterval }}
            - --join-timeout={{ .Values.joinTimeout }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if eq .process "keeper" }}
            {{- include "joinkeeper.keeperArgs" . | nindent 12 }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
{{- end }}
{{- end }}

{{- include "joinkeeper.eachProcess" (dict "root" . "name" "joinkeeper.deployment") }}
