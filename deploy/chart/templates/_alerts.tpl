{{/*
The one source of the alerts; deploy/render makes the other forms from it. _records.tpl has the series that they read.
No text says that nodes join, since another alert may say that they do not. Each command needs only the role `view`.
*/}}
{{- define "joinkeeper.alerts" -}}
{{- $monitoring := .Values.monitoring }}
{{- $sidecar := eq .Values.mode "sidecar" }}
{{- $faults := include "joinkeeper.faults" . | fromYaml }}
{{- $tokenOutage := printf `joinkeeper:outage{reason=~"%s"}` (join "|" $faults.token.reasons) }}

{{- /* Prometheus fills these in. Unlike a label, they can change without starting an alert's wait again. */}}
{{- $cluster := printf `{{ or $labels.cluster $externalLabels.cluster %q }}` ($monitoring.clusterName | default "This cluster") }}
{{- $findings := `{{ range $i, $finding := printf "max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1" $labels.cluster | query | sortByLabel "reason" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}` }}
{{- $reason := `{{ $labels.reason }}` }}

{{- $kubectl := printf "kubectl -n %s" (include "joinkeeper.account" . | fromYaml).namespace }}
{{- $pods := printf "-l '%s'" (ternary .Values.karpenter.selector "app.kubernetes.io/name=joinkeeper" $sidecar) }}
{{- $log := printf "%s logs %s -c joinkeeper" $kubectl $pods }}
{{- $grep := printf "`%s --tail=-1 | grep %s`" $log $reason }}
{{- $events := printf "`kubectl -n %s get events --field-selector source=joinkeeper,reason=%s`" .Values.karpenter.namespace $reason }}
{{- /* An Event lasts an hour, so an alert that waits that long goes straight to the log. */}}
{{- $readEvents := printf "For the cause and its fix, run %s. If that Event has expired, run %s." $events $grep }}
{{- $readLog := printf "For the cause and its fix, run %s." $grep }}

{{- $expiry := `joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}` }}
{{- /* While joinkeeper is silent, or the token has just died, the expiry that it last gave stands. */}}
{{- $expiresSoon := printf "(min by (cluster, job) (%s) or max by (cluster, job) (last_over_time(%s[7d])) and on (cluster, job) (joinkeeper:silent or %s == 1)) - time() < 12 * 3600" $expiry $expiry (printf `joinkeeper_finding{job="joinkeeper", reason=~"%s"}` (join "|" $faults.token.reasons)) }}
{{- $silentForADay := `max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job) time() - max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}[1d]) < 24 * 3600` }}
groups:
  - name: joinkeeper
    rules:
      {{- include "joinkeeper.records" . | trim | nindent 6 }}
      {{- $page := dict "cluster" $cluster "findings" $findings "runbook" $monitoring.runbookUrl "step" $readEvents "severity" "critical" }}
      {{- $warning := merge (dict "severity" "warning") $page }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperTokenRejected"
        "expr" $tokenOutage
        "summary" "No new node can join, because Karpenter's bootstrap token does not work."
        "effect" "Pods that need a new node stay Pending. Nodes that have already joined keep running.") $page) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperKarpenterDown"
        "expr" `joinkeeper:outage{reason="KarpenterDown"}`
        "summary" "No new node is launched, because no pod of Karpenter is ready."
        "effect" "Pods that need a new node stay Pending.") $page) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperJoinsFailing"
        "expr" (printf `joinkeeper:outage{reason=~"%s"}` (join "|" $faults.joins.reasons))
        "summary" (printf "A NodePool keeps failing to add usable nodes (%s)." $reason)
        "effect" "Pods that need a node from that pool stay Pending.") $page) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperPodsWaiting"
        "expr" (printf `joinkeeper:lasting_finding{reason=~"%s"} unless on (cluster, job) joinkeeper:outage` (join "|" $faults.pods.reasons))
        "summary" (printf "Pods have waited for a node for 15 minutes (%s)." $reason)
        "effect" "Their NodePool is at its limit, or Karpenter has no node that fits them.") $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperTokenExpiring"
        "expr" (printf `max by (cluster, job, reason) (joinkeeper_finding{job="joinkeeper", reason="TokenExpiring"}) == 1 unless on (cluster, job) (%s or %s)` $expiresSoon $tokenOutage)
        "for" "10m"
        "summary" "Karpenter's bootstrap token is overdue for rotation."
        "effect" "Once it expires, no new node can join.") $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperTokenExpiring"
        "expr" (printf `joinkeeper:lasting_finding{reason="TokenExpiring"} and on (cluster, job) %s unless on (cluster, job) %s` $expiresSoon $tokenOutage)
        "summary" "Karpenter's bootstrap token expires within 12 hours, and is overdue for rotation."
        "effect" "Once it expires, no new node can join."
        "step" $readLog) $page) }}

      {{- /* It waits for --max-restart-delay, and ten minutes for the restart. */}}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperTokenDrift"
        "expr" (printf `max by (cluster, job) (joinkeeper_token_drift{job="joinkeeper"}) == 1 unless on (cluster, job) %s` $tokenOutage)
        "for" (printf "%dm" (add (div (include "joinkeeper.seconds" .Values.maxRestartDelay) 60) 10))
        "summary" "Karpenter holds a bootstrap token that is dead, unknown, or due for its restart."
        "effect" "New VMs get that token, because Karpenter does not read the Secret or its restart is blocked."
        "step" (printf "For the cause and its fix, run `%s --tail=20`." $log)) $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperUnexpectedJoin"
        "expr" `max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason="UnexpectedJoin"}[5m])) == 1`
        "summary" "Karpenter's bootstrap token was used for a node that Karpenter did not launch."
        "effect" "The token may be stolen, and whoever has it can add nodes to the cluster.") $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperCannotRepair"
        "expr" (printf `max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"RestartBlocked|KarpenterNotFound|NotWired|SecretContested|Paused"}[5m])) == 1 unless on (cluster, job) %s` $tokenOutage)
        "for" "1h"
        "summary" (printf "joinkeeper cannot give Karpenter a new bootstrap token (%s)." $reason)
        "effect" "When Karpenter's token stops working, no new node can join until someone steps in."
        "step" $readLog) $warning) }}

      {{- /* A new policy takes a moment to come into force. */}}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperNotConfined"
        "expr" `max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason="PolicyNotEnforced"}[5m])) == 1`
        "for" "15m"
        "summary" "joinkeeper's admission policy does not confine its account."
        "effect" "Whoever takes over its pod could write any Secret in kube-system.") $warning) }}

      {{- $down := dict
        "name" "JoinkeeperDown"
        "effect" (printf "%s Any other alert for this cluster shows the last state that it saw." (ternary "It runs in Karpenter's pod, so Karpenter may be down too." "Nothing checks whether new nodes can join, and nothing would repair a dead token." $sidecar))
        "step" (printf "Run `%s get pods %s`, then `%s --tail=20`." $kubectl $pods $log) }}
      {{- include "joinkeeper.alert" (merge (dict
        "expr" (printf "joinkeeper:silent unless (%s)" $silentForADay)
        "for" "10m"
        "summary" "joinkeeper gives no metrics, or cannot read the cluster.") $down $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "expr" (printf "joinkeeper:silent and (%s)" $silentForADay)
        "summary" "For a day, joinkeeper has given no metrics, or could not read the cluster.") $down $page) }}
{{- end }}

{{/* One alert. Its summary starts with the `cluster`, and its description is the `effect` and the first `step`. */}}
{{- define "joinkeeper.alert" }}
      - alert: {{ .name }}
        expr: >-
          {{ .expr }}
        {{- with .for }}
        for: {{ . }}
        {{- end }}
        labels:
          severity: {{ .severity }}
        annotations:
          summary: {{ printf "%s: %s" .cluster .summary | quote }}
          description: {{ printf "%s %s" .effect .step | quote }}
          findings: {{ quote .findings }}
          {{- /* `helm upgrade --reuse-values` keeps that path, which was once the default. */}}
          {{- if and .runbook (ne .runbook "docs/runbook.md") }}
          runbook_url: {{ printf "%s#%s" .runbook (lower .name) | quote }}
          {{- end }}
{{- end }}
