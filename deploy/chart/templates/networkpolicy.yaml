{{- define "joinkeeper.networkPolicy" }}
{{- if (.Values.networkPolicy).enabled }}
{{- if eq .Values.mode "sidecar" }}
{{- fail "networkPolicy.enabled needs mode: deployment, since a sidecar shares Karpenter's network" }}
{{- end }}
{{- if not (hasKey .Values.networkPolicy "egress") }}
{{- fail "networkPolicy.egress is missing, which would cut joinkeeper off; use --reset-then-reuse-values in place of --reuse-values" }}
{{- end }}
{{- $egress := .Values.networkPolicy.egress }}
{{- if and .Values.azure.clusterId (eq .Values.azure.credential "managed-identity") }}
{{- $egress = append $egress (fromYaml "{to: [{ipBlock: {cidr: 169.254.169.254/32}}], ports: [{port: 80, protocol: TCP}]}") }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "joinkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "joinkeeper.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- toYaml .Values.networkPolicy.ingress | nindent 4 }}
  egress:
    {{- toYaml $egress | nindent 4 }}
{{- end }}
{{- end }}

{{- include "joinkeeper.eachProcess" (dict "root" . "name" "joinkeeper.networkPolicy") }}
