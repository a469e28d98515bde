# promtool test rules deploy/prometheus/processes.test.yaml
# The keeper and the diagnosis as two targets. Each is known by a finding that only it exports.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a dead token and its symptoms in the other process give one page
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x25}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="TokenRejected"}', values: 1x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="JoinsStuck"}', values: 1x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="PodsUnschedulable"}', values: 1x25}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="pay", step="a"}', values: 1x25}
    promql_expr_test:
      - expr: &ever count by (alertname, cluster, process, reason, namespace) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="JoinkeeperTokenRejected", reason="TokenRejected"}', value: 1}

  - name: while the diagnosis is down, the token's page fires and clears
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x30}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="TokenRejected"}', values: 0x9 1x12 0x7}
    promql_expr_test:
      - expr: &firing count by (alertname, cluster, process, reason, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JoinkeeperTokenRejected", reason="TokenRejected"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", process="diagnosis"}', value: 1}
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", process="diagnosis"}', value: 1}

  - name: while the keeper is down, it is named, and the diagnosis's page fires and clears
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x1 stale}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="KarpenterDown"}', values: 0x4 1x17 0x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JoinkeeperKarpenterDown", reason="KarpenterDown"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", process="keeper"}', value: 1}
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", process="keeper"}', value: 1}

  - name: a page outlasts its own process, although the other lives
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="keeper"}', values: 0+60x10 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x10 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="TokenRejected"}', values: 1x10 stale}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="diagnosis"}', values: 0+60x20}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="diagnosis", reason="ManagedNap"}', values: 0x20}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="keeper"}', values: 0+60x20}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x20}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="diagnosis"}', values: 0+60x10 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="diagnosis", reason="ManagedNap"}', values: 0x10 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="diagnosis", reason="KarpenterDown"}', values: 1x10 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JoinkeeperTokenRejected", cluster="a", reason="TokenRejected"}', value: 1}
          - {labels: '{alertname="JoinkeeperKarpenterDown", cluster="b", reason="KarpenterDown"}', value: 1}

  - name: a process that never had a pod is missed, and two that go together warn once
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="diagnosis"}', values: 0+60x15}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="diagnosis", reason="ManagedNap"}', values: 0x15}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="keeper"}', values: 0+60x15}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x15}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="c", pod="keeper"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="c", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x1 stale}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="c", pod="diagnosis"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="c", pod="diagnosis", reason="ManagedNap"}', values: 0x1 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", cluster="a", process="keeper"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", cluster="b", process="diagnosis"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", cluster="c", process="keeper"}', value: 1}

  - name: a restart of the keeper does not interrupt the warning about the diagnosis
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x12 stale _x2 960+60x4}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x12 stale _x2 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", process="diagnosis"}', value: 1}
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", process="diagnosis"}', value: 1}

  - name: a process that is installed alone does not miss the other, and is missed itself
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="keeper", only="keeper"}', values: 0+60x15}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", only="keeper", reason="OwnTokenUnavailable"}', values: 0x15}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="diagnosis", only="diagnosis"}', values: 0+60x15}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="diagnosis", only="diagnosis", reason="ManagedNap"}', values: 0x15}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="c", pod="diagnosis", only="diagnosis"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="c", pod="diagnosis", only="diagnosis", reason="ManagedNap"}', values: 0x1 stale}
      - {series: 'up{job="joinkeeper", cluster="d", only="diagnosis"}', values: 0x15}
    promql_expr_test:
      - expr: *ever
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", cluster="c", process="diagnosis"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", cluster="d", process="diagnosis"}', value: 1}

  - name: a keeper that is added to a lone diagnosis is missed from then on
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis", only="diagnosis"}', values: 0+60x2 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", only="diagnosis", reason="ManagedNap"}', values: 0x2 stale}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: _x3 180+60x15}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: _x3 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="JoinkeeperDown", process="keeper"}', value: 1}

  - name: a read that fails for 15 minutes warns once, naming the process, and a shorter failure does not
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="keeper"}', values: 0+60x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x25}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="diagnosis"}', values: 0+60x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="diagnosis", reason="ManagedNap"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="Forbidden"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="diagnosis", reason="Forbidden"}', values: 1x19 0x5}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="ApiUnavailable"}', values: 1x10 0x14}
      # Here neither finishes a pass.
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="keeper"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x25}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b", pod="diagnosis"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="diagnosis", reason="ManagedNap"}', values: 0x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="keeper", reason="ApiUnavailable"}', values: 1x25}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="b", pod="diagnosis", reason="ApiUnavailable"}', values: 1x25}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *ever
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="JoinkeeperCannotSee", cluster="a", process="diagnosis", reason="Forbidden"}', value: 1}
          - {labels: '{alertname="JoinkeeperCannotSee", cluster="b", process="keeper", reason="ApiUnavailable"}', value: 1}
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="JoinkeeperCannotSee", cluster="b", process="keeper", reason="ApiUnavailable"}', value: 1}

  - name: a keeper that cannot read does not hide a diagnosis that is gone
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0x20}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x20}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="Forbidden"}', values: 1x20}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JoinkeeperCannotSee", process="keeper", reason="Forbidden"}', value: 1}
          - {labels: '{alertname="JoinkeeperDown", process="diagnosis"}', value: 1}

  - name: waiting pods warn under their own namespace and never the target's, unless they have only just come
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x30}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x30}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="NodePoolAtLimit"}', values: 1x30}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="kube-system", exported_namespace="pay", step="a"}', values: 2x30}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="kube-system", exported_namespace="pay", step="b"}', values: 1x30}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="shop", step="a"}', values: 1x18 0x11}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="kube-system", exported_namespace="new", step="a"}', values: 0x20 1x9}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="JoinkeeperPodsWaiting", namespace="pay", reason="NodePoolAtLimit"}', value: 1}
          - {labels: '{alertname="JoinkeeperPodsWaiting", namespace="shop", reason="NodePoolAtLimit"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="JoinkeeperPodsWaiting", namespace="pay", reason="NodePoolAtLimit"}', value: 1}

  - name: with both reasons a namespace is warned once, and keeps its warning while the diagnosis is down
    interval: 1m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="keeper"}', values: 0+60x26}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x26}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", pod="diagnosis"}', values: 0+60x17 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="ManagedNap"}', values: 0x17 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="NodePoolAtLimit"}', values: 1x17 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", pod="diagnosis", reason="PodsUnschedulable"}', values: 1x17 stale}
      - {series: 'joinkeeper_pods_waiting{job="joinkeeper", namespace="pay", step="a"}', values: 1x17 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="JoinkeeperPodsWaiting", namespace="pay"}', value: 1}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="JoinkeeperPodsWaiting", namespace="pay"}', value: 1}
