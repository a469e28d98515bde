{{/*
The recording rules, which decide what pages. They do the work of keep_firing_for, of the series ALERTS and of
Alertmanager's inhibitions, none of which can be counted on in Azure's rule groups.
Each is aggregated, so that it neither doubles with two copies nor starts again with a new pod.
*/}}

{{/*
The kinds of fault, each with its reasons, a cause before its symptoms. One counts once it has held for `minutes` of
the last `of`, leaving out those in which a kind that it comes `after` explains it. It ends `clear` minutes after it
was last seen by its `process`.
*/}}
{{- define "joinkeeper.faults" -}}
token:
  process: keeper
  reasons: [CsrForbidden, TokenRejected, NoUsableToken]
  wait: {minutes: 6, of: 6, clear: 2}
karpenter:
  process: diagnosis
  reasons: [KarpenterDown]
  after: [token]
  wait: {minutes: 9, of: 9, clear: 2}
# Longer than one delete-and-retry cycle, so a retry which joins pages nobody. The rest of the half hour leaves room
# for the evidence that a restart of joinkeeper loses.
joins:
  process: diagnosis
  reasons: [KarpenterTooOld, NodePoolBlocked, LaunchFailed, JoinsStuck, NodesNotReady]
  after: [token, karpenter]
  wait: {minutes: 20, of: 30, clear: 10}
pods:
  process: diagnosis
  reasons: [NodePoolAtLimit, PodsUnschedulable]
  after: [token, karpenter, joins]
  wait: {minutes: 16, of: 16, clear: 2}
# It outlasts the wait of `token`, so that the moment of expiry does not look like recovery.
expiry:
  process: keeper
  reasons: [TokenExpiring]
  wait: {minutes: 11, of: 11, clear: 8}
{{- end }}

{{/*
The `series` of each process of `root`, as their `max by` these `labels` and `process`. Only the keeper exports
OwnTokenUnavailable, and only the diagnosis ManagedNap, so the scrape need not tell them apart. Plain `run` is both.
*/}}
{{- define "joinkeeper.byProcess" -}}
{{- $keeper := `joinkeeper_finding{job="joinkeeper", reason="OwnTokenUnavailable"}` }}
{{- $diagnosis := `joinkeeper_finding{job="joinkeeper", reason="ManagedNap"}` }}
{{- range $index, $process := include "joinkeeper.processes" .root | splitList " " }}
{{- $isKeeper := eq $process "keeper" }}
{{ if $index }}or {{ end }}label_replace(max by ({{ $.labels }}) (
  {{ $.series }}
  unless ignoring (reason, severity) (
    {{ ternary $diagnosis $keeper $isKeeper }}
    unless ignoring (reason, severity) {{ ternary $keeper $diagnosis $isKeeper }}
  )
), "process", "{{ $process }}", "job", ".*")
{{- end }}
{{- end }}

{{- define "joinkeeper.records" -}}
{{- $faults := include "joinkeeper.faults" . | fromYaml }}
{{- $processes := include "joinkeeper.processes" . | splitList " " }}
{{- $metric := "joinkeeper_last_success_timestamp_seconds" }}
{{- $success := printf `%s{job="joinkeeper"}` $metric }}
- record: joinkeeper:last_pass
  expr: |-
    {{- include "joinkeeper.byProcess" (dict "root" . "labels" "cluster, job" "series" $success) | trim | nindent 4 }}
# The processes that have a read refused, or failing.
- record: joinkeeper:blind
  expr: |-
    {{- $blind := `joinkeeper_finding{job="joinkeeper", reason=~"Forbidden|ApiUnavailable"} == 1` }}
    {{- include "joinkeeper.byProcess" (dict "root" . "labels" "cluster, job, reason" "series" $blind) | trim | nindent 4 }}
# Only a cluster's old samples can name it once its targets are gone, and only `up` if they never answered.
# A process is not missed where the label `only` names the other, on a target or on the cluster's last pass.
- record: joinkeeper:silent
  expr: |-
    (
      {{- range $index, $process := $processes }}
      {{- $alone := printf `{job="joinkeeper", only=%q}` (ternary "diagnosis" "keeper" (eq $process "keeper")) }}
      {{ if $index }}or {{ end }}label_replace(
        group by (cluster, job) (max_over_time({{ $success }}[7d]) or up{job="joinkeeper"})
        unless on (cluster, job) (
          up{{ $alone }}
          or max by (cluster, job) (max_over_time({{ $metric }}{{ $alone }}[7d]))
          >= max by (cluster, job) (max_over_time({{ $success }}[7d]))
        ), "process", "{{ $process }}", "job", ".*")
      {{- end }}
    )
    unless on (cluster, job, process) time() - joinkeeper:last_pass <= {{ add (include "joinkeeper.seconds" .Values.recheckInterval) 240 }}
    or on (job) label_replace(absent({{ $success }}), "process", "{{ first $processes }}", "job", ".*")
# The findings that have lasted long enough to alert. One stays until its process has seen it end.
- record: joinkeeper:lasting_finding
  expr: |-
    {{- range $index, $kind := list "token" "karpenter" "joins" "pods" "expiry" }}
    {{- $fault := get $faults $kind }}
    {{- $own := printf `{job="joinkeeper", reason=~"%s"}` (join "|" $fault.reasons) }}
    {{- $causes := list }}
    {{- range $fault.after }}
    {{- $causes = concat $causes (get $faults .).reasons }}
    {{- end }}
    {{ if $index }}or {{ end }}max by (cluster, job, reason) (
      joinkeeper_finding{{ $own }} == 1
      and on (cluster, job) sum_over_time((
        max by (cluster, job) (max_over_time(joinkeeper_finding{{ $own }}[2m:1m]))
        {{- with $causes }}
        unless on (cluster, job) joinkeeper_finding{job="joinkeeper", reason=~"{{ join "|" . }}"} == 1
        {{- end }}
      )[{{ $fault.wait.of }}m:1m]) >= {{ $fault.wait.minutes }}
      or joinkeeper:lasting_finding{{ $own }}
      and on (cluster, job, reason) max_over_time(joinkeeper_finding{{ $own }}[{{ $fault.wait.clear }}m:1m]) == 1
      or joinkeeper:lasting_finding{{ $own }}
      and on (cluster, job) max_over_time(joinkeeper:silent{process="{{ $fault.process }}"}[{{ $fault.wait.clear }}m])
    )
    {{- end }}
# The namespaces whose pods have long waited at one step. A target's own `namespace` renames theirs to `exported_namespace`.
# Each comes a little before the finding and ends after it, so that the alert keeps its labels.
- record: joinkeeper:waiting_namespace
  expr: |-
    {{- $waiting := `max by (cluster, job, namespace, step) (label_replace(joinkeeper_pods_waiting{job="joinkeeper"} > 0, "namespace", "$1", "exported_namespace", "(.+)"))` }}
    group by (cluster, job, namespace) (
      count_over_time({{ $waiting }}[16m:1m]) >= 13
      or joinkeeper:waiting_namespace
      and on (cluster, job, namespace) count_over_time({{ $waiting }}[5m:1m])
      or joinkeeper:waiting_namespace
      and on (cluster, job) max_over_time(joinkeeper:silent{process="diagnosis"}[5m])
    )
# The one reason for which a cluster pages. Only an earlier kind of fault takes over from one that still holds.
- record: joinkeeper:outage
  expr: |-
    {{- range $index, $kind := list "token" "karpenter" "joins" }}
    {{- $reasons := (get $faults $kind).reasons }}
    {{ if $index }}or on (cluster, job) {{ end }}(joinkeeper:outage{reason=~"{{ join "|" $reasons }}"} and joinkeeper:lasting_finding)
    {{- range $reasons }}
    or on (cluster, job) joinkeeper:lasting_finding{reason="{{ . }}"}
    {{- end }}
    {{- end }}
{{- end }}
