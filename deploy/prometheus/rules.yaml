# Made by deploy/render from deploy/chart. Do not edit.
groups:
  - name: joinkeeper
    rules:
      - record: joinkeeper:last_pass
        expr: |-
          label_replace(max by (cluster, job) (
            joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}
            unless ignoring (reason, severity) (
              joinkeeper_finding{job="joinkeeper", reason="ManagedNap"}
              unless ignoring (reason, severity) joinkeeper_finding{job="joinkeeper", reason="OwnTokenUnavailable"}
            )
          ), "process", "keeper", "job", ".*")
          or label_replace(max by (cluster, job) (
            joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}
            unless ignoring (reason, severity) (
              joinkeeper_finding{job="joinkeeper", reason="OwnTokenUnavailable"}
              unless ignoring (reason, severity) joinkeeper_finding{job="joinkeeper", reason="ManagedNap"}
            )
          ), "process", "diagnosis", "job", ".*")
      # The processes that have a read refused, or failing.
      - record: joinkeeper:blind
        expr: |-
          label_replace(max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"Forbidden|ApiUnavailable"} == 1
            unless ignoring (reason, severity) (
              joinkeeper_finding{job="joinkeeper", reason="ManagedNap"}
              unless ignoring (reason, severity) joinkeeper_finding{job="joinkeeper", reason="OwnTokenUnavailable"}
            )
          ), "process", "keeper", "job", ".*")
          or label_replace(max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"Forbidden|ApiUnavailable"} == 1
            unless ignoring (reason, severity) (
              joinkeeper_finding{job="joinkeeper", reason="OwnTokenUnavailable"}
              unless ignoring (reason, severity) joinkeeper_finding{job="joinkeeper", reason="ManagedNap"}
            )
          ), "process", "diagnosis", "job", ".*")
      # Only a cluster's old samples can name it once its targets are gone, and only `up` if they never answered.
      # A process is not missed where the label `only` names the other, on a target or on the cluster's last pass.
      - record: joinkeeper:silent
        expr: |-
          (
            label_replace(
              group by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}[7d]) or up{job="joinkeeper"})
              unless on (cluster, job) (
                up{job="joinkeeper", only="diagnosis"}
                or max by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper", only="diagnosis"}[7d]))
                >= max by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}[7d]))
              ), "process", "keeper", "job", ".*")
            or label_replace(
              group by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}[7d]) or up{job="joinkeeper"})
              unless on (cluster, job) (
                up{job="joinkeeper", only="keeper"}
                or max by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper", only="keeper"}[7d]))
                >= max by (cluster, job) (max_over_time(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}[7d]))
              ), "process", "diagnosis", "job", ".*")
          )
          unless on (cluster, job, process) time() - joinkeeper:last_pass <= 300
          or on (job) label_replace(absent(joinkeeper_last_success_timestamp_seconds{job="joinkeeper"}), "process", "keeper", "job", ".*")
      # The findings that have lasted long enough to alert. One stays until its process has seen it end.
      - record: joinkeeper:lasting_finding
        expr: |-
          max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"} == 1
            and on (cluster, job) sum_over_time((
              max by (cluster, job) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"}[2m:1m]))
            )[6m:1m]) >= 6
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
            and on (cluster, job, reason) max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"}[2m:1m]) == 1
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
            and on (cluster, job) max_over_time(joinkeeper:silent{process="keeper"}[2m])
          )
          or max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"KarpenterDown"} == 1
            and on (cluster, job) sum_over_time((
              max by (cluster, job) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"KarpenterDown"}[2m:1m]))
              unless on (cluster, job) joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"} == 1
            )[9m:1m]) >= 9
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"KarpenterDown"}
            and on (cluster, job, reason) max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"KarpenterDown"}[2m:1m]) == 1
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"KarpenterDown"}
            and on (cluster, job) max_over_time(joinkeeper:silent{process="diagnosis"}[2m])
          )
          or max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"} == 1
            and on (cluster, job) sum_over_time((
              max by (cluster, job) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"}[2m:1m]))
              unless on (cluster, job) joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken|KarpenterDown"} == 1
            )[30m:1m]) >= 20
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"}
            and on (cluster, job, reason) max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"}[10m:1m]) == 1
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"}
            and on (cluster, job) max_over_time(joinkeeper:silent{process="diagnosis"}[10m])
          )
          or max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"NodePoolAtLimit|PodsUnschedulable"} == 1
            and on (cluster, job) sum_over_time((
              max by (cluster, job) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"NodePoolAtLimit|PodsUnschedulable"}[2m:1m]))
              unless on (cluster, job) joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken|KarpenterDown|KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"} == 1
            )[16m:1m]) >= 16
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"NodePoolAtLimit|PodsUnschedulable"}
            and on (cluster, job, reason) max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"NodePoolAtLimit|PodsUnschedulable"}[2m:1m]) == 1
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"NodePoolAtLimit|PodsUnschedulable"}
            and on (cluster, job) max_over_time(joinkeeper:silent{process="diagnosis"}[2m])
          )
          or max by (cluster, job, reason) (
            joinkeeper_finding{job="joinkeeper", reason=~"TokenExpiring"} == 1
            and on (cluster, job) sum_over_time((
              max by (cluster, job) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"TokenExpiring"}[2m:1m]))
            )[11m:1m]) >= 11
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"TokenExpiring"}
            and on (cluster, job, reason) max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"TokenExpiring"}[8m:1m]) == 1
            or joinkeeper:lasting_finding{job="joinkeeper", reason=~"TokenExpiring"}
            and on (cluster, job) max_over_time(joinkeeper:silent{process="keeper"}[8m])
          )
      # The namespaces whose pods have long waited at one step. A target's own `namespace` renames theirs to `exported_namespace`.
      # Each comes a little before the finding and ends after it, so that the alert keeps its labels.
      - record: joinkeeper:waiting_namespace
        expr: |-
          group by (cluster, job, namespace) (
            count_over_time(max by (cluster, job, namespace, step) (label_replace(joinkeeper_pods_waiting{job="joinkeeper"} > 0, "namespace", "$1", "exported_namespace", "(.+)"))[16m:1m]) >= 13
            or joinkeeper:waiting_namespace
            and on (cluster, job, namespace) count_over_time(max by (cluster, job, namespace, step) (label_replace(joinkeeper_pods_waiting{job="joinkeeper"} > 0, "namespace", "$1", "exported_namespace", "(.+)"))[5m:1m])
            or joinkeeper:waiting_namespace
            and on (cluster, job) max_over_time(joinkeeper:silent{process="diagnosis"}[5m])
          )
      # The one reason for which a cluster pages. Only an earlier kind of fault takes over from one that still holds.
      - record: joinkeeper:outage
        expr: |-
          (joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"} and joinkeeper:lasting_finding)
          or on (cluster, job) joinkeeper:lasting_finding{reason="CsrForbidden"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="TokenRejected"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="NoUsableToken"}
          or on (cluster, job) (joinkeeper:outage{reason=~"KarpenterDown"} and joinkeeper:lasting_finding)
          or on (cluster, job) joinkeeper:lasting_finding{reason="KarpenterDown"}
          or on (cluster, job) (joinkeeper:outage{reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"} and joinkeeper:lasting_finding)
          or on (cluster, job) joinkeeper:lasting_finding{reason="KarpenterTooOld"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="NodePoolBlocked"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="LaunchFailed"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="JoinsStuck"}
          or on (cluster, job) joinkeeper:lasting_finding{reason="NodesNotReady"}
      - alert: JoinkeeperTokenRejected
        expr: >-
          joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: No new node can join, because Karpenter's bootstrap token does not work."
          description: "Pods that need a new node stay Pending. Nodes that have already joined keep running. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperKarpenterDown
        expr: >-
          joinkeeper:outage{reason="KarpenterDown"}
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: No new node is launched, because no pod of Karpenter is ready."
          description: "Pods that need a new node stay Pending. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-diagnosis -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperJoinsFailing
        expr: >-
          joinkeeper:outage{reason=~"KarpenterTooOld|NodePoolBlocked|LaunchFailed|JoinsStuck|NodesNotReady"}
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: A NodePool keeps failing to add usable nodes ({{ $labels.reason }})."
          description: "Pods that need a node from that pool stay Pending. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-diagnosis -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperPodsWaiting
        expr: >-
          (joinkeeper:waiting_namespace * on (cluster, job) group_left (reason) (joinkeeper:lasting_finding{reason=~"NodePoolAtLimit|PodsUnschedulable"} and on (cluster, job) count by (cluster, job) (joinkeeper:lasting_finding{reason=~"NodePoolAtLimit|PodsUnschedulable"}) == 1) or on (cluster, job) joinkeeper:waiting_namespace and on (cluster, job) joinkeeper:lasting_finding{reason=~"NodePoolAtLimit|PodsUnschedulable"} or on (cluster, job) joinkeeper:lasting_finding{reason=~"NodePoolAtLimit|PodsUnschedulable"}) unless on (cluster, job) joinkeeper:outage
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: Pods have waited for a node for 15 minutes."
          description: "Their NodePool is at its limit, or Karpenter has no node that fits them. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-diagnosis -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperTokenExpiring
        expr: >-
          max by (cluster, job, reason) (joinkeeper_finding{job="joinkeeper", reason="TokenExpiring"}) == 1 unless on (cluster, job) ((min by (cluster, job) (joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}) or max by (cluster, job) (last_over_time(joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}[7d])) and on (cluster, job) (joinkeeper:silent{process="keeper"} or joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"} == 1)) - time() < 12 * 3600 or joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: Karpenter's bootstrap token is overdue for rotation."
          description: "Once it expires, no new node can join. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperTokenExpiring
        expr: >-
          joinkeeper:lasting_finding{reason="TokenExpiring"} and on (cluster, job) (min by (cluster, job) (joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}) or max by (cluster, job) (last_over_time(joinkeeper_token_expiration_timestamp_seconds{job="joinkeeper"}[7d])) and on (cluster, job) (joinkeeper:silent{process="keeper"} or joinkeeper_finding{job="joinkeeper", reason=~"CsrForbidden|TokenRejected|NoUsableToken"} == 1)) - time() < 12 * 3600 unless on (cluster, job) joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: Karpenter's bootstrap token expires within 12 hours, and is overdue for rotation."
          description: "Once it expires, no new node can join. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperTokenDrift
        expr: >-
          max by (cluster, job) (joinkeeper_token_drift{job="joinkeeper"}) == 1 unless on (cluster, job) joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
        for: 70m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: Karpenter holds a bootstrap token that is dead, unknown, or due for its restart."
          description: "New VMs get that token, because Karpenter does not read the Secret or its restart is blocked. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperUnexpectedJoin
        expr: >-
          max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason="UnexpectedJoin"}[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: Karpenter's bootstrap token was used for a node that Karpenter did not launch."
          description: "The token may be stolen, and whoever has it can add nodes to the cluster. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperCannotRepair
        expr: >-
          max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason=~"RestartBlocked|KarpenterNotFound|NotWired|SecretContested|Paused"}[5m])) == 1 unless on (cluster, job) joinkeeper:outage{reason=~"CsrForbidden|TokenRejected|NoUsableToken"}
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: joinkeeper cannot give Karpenter a new bootstrap token ({{ $labels.reason }})."
          description: "When Karpenter's token stops working, no new node can join until someone steps in. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperNotConfined
        expr: >-
          max by (cluster, job, reason) (max_over_time(joinkeeper_finding{job="joinkeeper", reason="PolicyNotEnforced"}[5m])) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: joinkeeper's admission policy does not confine the keeper's account."
          description: "Whoever takes over its pod could write any Secret in kube-system. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-keeper -o jsonpath='{.data.findings}'`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperCannotSee
        expr: >-
          (max_over_time(joinkeeper:blind{process="keeper"}[2m]) or max_over_time(joinkeeper:blind{process="diagnosis"}[2m]) unless on (cluster, job, reason) count_over_time(joinkeeper:blind{process="keeper"}[8m:1m]) >= 8) unless on (cluster, job, process) (joinkeeper:silent and (max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job, process) time() - max_over_time(joinkeeper:last_pass[1d]) < 24 * 3600))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: A request of joinkeeper's {{ $labels.process }} to the API server keeps failing ({{ $labels.reason }})."
          description: "Whatever needs that request is not checked or repaired, and its alerts show the last state that was seen. For the cause and its fix, run `kubectl -n kube-system get configmap joinkeeper-{{ $labels.process }} -o jsonpath='{.data.findings}'`. That report is old if it could not be written. For the keeper's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper' -c joinkeeper --tail=20`. For the diagnosis's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper-diagnosis'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper-diagnosis' -c joinkeeper --tail=20`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperDown
        expr: >-
          joinkeeper:silent unless on (cluster, job, process) count_over_time(joinkeeper:blind[8m:1m]) >= 8 unless (max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job, process) time() - max_over_time(joinkeeper:last_pass[1d]) < 24 * 3600) unless (joinkeeper:silent{process="diagnosis"} and on (cluster, job) (count_over_time(joinkeeper:silent{process="keeper"}[8m:1m]) >= 8 unless on (cluster, job) joinkeeper:blind{process="keeper"}))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: joinkeeper's {{ $labels.process }} gives no metrics, or finishes no check."
          description: "Without the keeper, nothing repairs a dead token. Without the diagnosis, nothing tells that nodes do not come. A silent process's alerts show the last state that it saw. For the keeper's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper' -c joinkeeper --tail=20`. For the diagnosis's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper-diagnosis'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper-diagnosis' -c joinkeeper --tail=20`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
      - alert: JoinkeeperDown
        expr: >-
          joinkeeper:silent{process="keeper"} and (max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job, process) time() - max_over_time(joinkeeper:last_pass[1d]) < 24 * 3600) or on (cluster, job) joinkeeper:silent and (max_over_time(joinkeeper:silent[1h] offset 1d) unless on (cluster, job, process) time() - max_over_time(joinkeeper:last_pass[1d]) < 24 * 3600)
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.cluster $externalLabels.cluster \"This cluster\" }}: For a day, joinkeeper's {{ $labels.process }} has given no metrics, or could not read the cluster."
          description: "Without the keeper, nothing repairs a dead token. Without the diagnosis, nothing tells that nodes do not come. A silent process's alerts show the last state that it saw. For the keeper's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper' -c joinkeeper --tail=20`. For the diagnosis's pods and log, run `kubectl -n kube-system get pods -l 'app.kubernetes.io/name=joinkeeper-diagnosis'` and `kubectl -n kube-system logs -l 'app.kubernetes.io/name=joinkeeper-diagnosis' -c joinkeeper --tail=20`."
          findings: "{{ range $i, $finding := printf \"max by (reason) (joinkeeper_finding{job='joinkeeper', cluster=%q}) == 1\" $labels.cluster | query | sortByLabel \"reason\" }}{{ if $i }}, {{ end }}{{ $finding.Labels.reason }}{{ end }}"
