{{/* How to see a process's pods and its log. */}}
{{- define "joinkeeper.podCommands" -}}
{{- $kubectl := printf "kubectl -n %s" (include "joinkeeper.account" . | fromYaml).namespace }}
{{- $name := get (include "joinkeeper.selector" . | fromYaml) "app.kubernetes.io/name" }}
{{- $pods := printf "-l '%s'" (ternary .Values.karpenter.selector (printf "app.kubernetes.io/name=%s" $name) (eq .Values.mode "sidecar")) }}
{{- printf " For the %s's pods and log, run `%s get pods %s` and `%s logs %s -c joinkeeper --tail=20`." .process $kubectl $pods $kubectl $pods }}
{{- end }}

{{/*
The one source of the alerts; deploy/render makes the other forms from it. _records.tpl has the series that they read.
No text says that nodes join, since another alert may say that they do not. Each command needs only the role `view`.
*/}}
{{- define "joinkeeper.alerts" -}}
{{- $monitoring := .Values.monitoring }}
{{- $faults := include "joinkeeper.faults" . | fromYaml }}
{{- $tokenOutage := printf `joinkeeper:outage{reason=~"%s"}` (join "|" $faults.token.reasons) }}

{{- /* Prometheus fills these in. Unlike a label, they can change without starting an alert's wait again. */}}
{{- $cluster := printf `{{ or $labels.cluster $externalLabels.cluster %q }}` ($monitoring.clusterName | default "This cluster") }}
{{- $findings := `{{ range $i, $finding := printf "max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1" $labels.cluster | query | sortByLabel "reason" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}` }}
{{- $reason := `{{ $labels.reason }}` }}
{{- $process := `{{ $labels.process }}` }}

{{- $readLog := include "joinkeeper.eachProcess" (dict "root" . "name" "joinkeeper.podCommands") | trim }}
{{- /* The first step for each process's alerts. A dry run writes no report. */}}
{{- $read := dict }}
{{- range list "keeper" "diagnosis" $process }}
{{- $command := include "joinkeeper.printFindings" (dict "namespace" $.Values.karpenter.namespace "process" .) }}
{{- $_ := set $read . (ternary $readLog (printf "For the cause and its fix, run `%s`." $command) $.Values.dryRun) }}
{{- end }}

{{- $expiry := `joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}` }}
{{- /* While the keeper is silent, or the token has just died, the expiry that it last gave stands. */}}
{{- $expiresSoon := printf "(min by (cluster, job) (%s) or max by (cluster, job) (last_over_time(%s[7d])) and on (cluster, job) (joinkeeper:silent{process=\"keeper\"} or %s == 1)) - time() < 12 * 3600" $expiry $expiry (printf `joinkeeper_finding{job="joinkeeper", reason=~"%s"}` (join "|" $faults.token.reasons)) }}
{{- $silentForADay := `(max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job, process) time() - max_over_time(joinkeeper:last_pass[1d]) < 24 * 3600)` }}
{{- /* One alert gives way to another only if that has held for a while, so that a short fault starts no wait again. */}}
{{- $held := `count_over_time(%s[8m:1m]) >= 8` }}
{{- $podsWait := printf `joinkeeper:lasting_finding{reason=~"%s"}` (join "|" $faults.pods.reasons) }}
groups:
  - name: joinkeeper
    rules:
      {{- include "joinkeeper.records" . | trim | nindent 6 }}
      {{- $page := dict "cluster" $cluster "findings" $findings "runbook" $monitoring.runbookUrl "step" $read.keeper "severity" "critical" }}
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
        "effect" "Pods that need a new node stay Pending."
        "step" $read.diagnosis) $page) }}

      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperJoinsFailing"
        "expr" (printf `joinkeeper:outage{reason=~"%s"}` (join "|" $faults.joins.reasons))
        "summary" (printf "A NodePool keeps failing to add usable nodes (%s)." $reason)
        "effect" "Pods that need a node from that pool stay Pending."
        "step" $read.diagnosis) $page) }}

      {{- /* One for each namespace, or else one for the cluster. While both reasons hold, nothing tells which is whose. */}}
      {{- $withReason := printf "joinkeeper:waiting_namespace * on (cluster, job) group_left (reason) (%s and on (cluster, job) count by (cluster, job) (%s) == 1)" $podsWait $podsWait }}
      {{- $withoutReason := printf "joinkeeper:waiting_namespace and on (cluster, job) %s" $podsWait }}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperPodsWaiting"
        "expr" (printf "(%s or on (cluster, job) %s or on (cluster, job) %s) unless on (cluster, job) joinkeeper:outage" $withReason $withoutReason $podsWait)
        "summary" "Pods have waited for a node for 15 minutes."
        "effect" "Their NodePool is at its limit, or Karpenter has no node that fits them."
        "step" $read.diagnosis) $warning) }}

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
        "effect" "Once it expires, no new node can join.") $page) }}

      {{- /* It waits for --max-restart-delay, and ten minutes for the restart. */}}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperTokenDrift"
        "expr" (printf `max by (cluster, job) (joinkeeper_token_drift{job="joinkeeper"}) == 1 unless on (cluster, job) %s` $tokenOutage)
        "for" (printf "%dm" (add (div (include "joinkeeper.seconds" .Values.maxRestartDelay) 60) 10))
        "summary" "Karpenter holds a bootstrap token that is dead, unknown, or due for its restart."
        "effect" "New VMs get that token, because Karpenter does not read the Secret or its restart is blocked.") $warning) }}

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
        "effect" "When Karpenter's token stops working, no new node can join until someone steps in.") $warning) }}

      {{- /* A new policy takes a moment to come into force. */}}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperNotConfined"
        "expr" `max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason="PolicyNotEnforced"}[5m])) == 1`
        "for" "15m"
        "summary" "joinkeeper's admission policy does not confine the keeper's account."
        "effect" "Whoever takes over its pod could write any Secret in kube-system.") $warning) }}

      {{- /* Here and below, the keeper's alert stands for both processes if both have the fault. */}}
      {{- $blind := `max_over_time(joinkeeper:blind{process=%q}[2m])` }}
      {{- $bothBlind := printf "%s unless on (cluster, job, reason) %s" (printf $blind "diagnosis") (printf $held `joinkeeper:blind{process="keeper"}`) }}
      {{- include "joinkeeper.alert" (merge (dict
        "name" "JoinkeeperCannotSee"
        "expr" (printf "(%s or %s) unless on (cluster, job, process) (joinkeeper:silent and %s)" (printf $blind "keeper") $bothBlind $silentForADay)
        "for" "15m"
        "summary" (printf "A request of joinkeeper's %s to the API server keeps failing (%s)." $process $reason)
        "effect" "Whatever needs that request is not checked or repaired, and its alerts show the last state that was seen."
        "step" (ternary $readLog (printf "%s That report is old if it could not be written. %s" (get $read $process) $readLog) .Values.dryRun)) $warning) }}

      {{- $down := dict
        "name" "JoinkeeperDown"
        "effect" (printf "Without the keeper%s, nothing repairs a dead token. Without the diagnosis, nothing tells that nodes do not come. A silent process's alerts show the last state that it saw." (ternary ", which stops with Karpenter's pod" "" (eq .Values.mode "sidecar")))
        "step" $readLog }}
      {{- $keeperSilent := `joinkeeper:silent{process="keeper"}` }}
      {{- /* A process that says why it cannot read has JoinkeeperCannotSee for its warning. */}}
      {{- $unexplained := printf "joinkeeper:silent unless on (cluster, job, process) %s" (printf $held "joinkeeper:blind") }}
      {{- $keeperDown := printf `%s unless on (cluster, job) joinkeeper:blind{process="keeper"}` (printf $held $keeperSilent) }}
      {{- include "joinkeeper.alert" (merge (dict
        "expr" (printf `%s unless %s unless (joinkeeper:silent{process="diagnosis"} and on (cluster, job) (%s))` $unexplained $silentForADay $keeperDown)
        "for" "10m"
        "summary" (printf "joinkeeper's %s gives no metrics, or finishes no check." $process)) $down $warning) }}

      {{- include "joinkeeper.alert" (merge (dict
        "expr" (printf "%s and %s or on (cluster, job) joinkeeper:silent and %s" $keeperSilent $silentForADay $silentForADay)
        "summary" (printf "For a day, joinkeeper's %s has given no metrics, or could not read the cluster." $process)) $down $page) }}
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
