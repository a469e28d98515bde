{{- /*
After an uninstall, a Job hands Karpenter AKS's token, since nothing would renew joinkeeper's.

It comes after the deletion, so the operator has lost the right to undo it, and its failure cannot keep the release.
It therefore brings its own account, with the keeper's rights and policy.
*/}}
{{- define "joinkeeper.uninstall" }}
{{- include "joinkeeper.serviceAccount" . }}
{{- include "joinkeeper.policy" . }}
{{- include "joinkeeper.networkPolicy" . }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "tokens" "namespace" "kube-system") }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "reader") }}
{{- if has .Values.karpenter.namespace (list "kube-system" .Release.Namespace) }}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "karpenter" "namespace" .Values.karpenter.namespace) }}
{{- else }}
{{- /* Karpenter's namespace may be gone by then. Helm would stop at a Role in it, and leave the other objects behind. */}}
{{- include "joinkeeper.grant" (dict "root" . "suffix" "karpenter") }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "joinkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "joinkeeper.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  # More than the two minutes of `sync`, and less than Helm's five, even if the pod never starts.
  activeDeadlineSeconds: 180
  template:
    metadata:
      {{- include "joinkeeper.podMetadata" . | nindent 6 }}
    spec:
      {{- include "joinkeeper.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: joinkeeper
          {{- include "joinkeeper.container" . | nindent 10 }}
          # For the rest, `sync` follows the settings that the operator recorded.
          args:
            - sync
            {{- include "joinkeeper.targetArgs" . | nindent 12 }}
            - --source=aks
            # Nothing will be here at a quieter moment.
            - --max-restart-delay=0s
            - --log-format=text
            {{- if eq .Values.restart "never" }}
            - --restart=never
            {{- end }}
{{- end }}

{{- /* `lookup` finds nothing under `helm template`, whose output may be applied as it is. That would run the Job at once. */}}
{{- if and (include "joinkeeper.handsBack" .) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $values := omit .Values "serviceAccount" | merge (dict "mode" "deployment") }}
{{- $_ := set $values "azure" dict }}
{{- $context := dict "part" "uninstall" "Values" $values "Release" .Release "Chart" .Chart "Capabilities" .Capabilities }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- range include "joinkeeper.uninstall" $context | splitList "\n---\n" | rest }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" $hook)) | toYaml }}
{{- end }}
{{- end }}
