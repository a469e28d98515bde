# promtool test rules deploy/prometheus/days.test.yaml
# What takes days is evaluated less often, or the test would take minutes.
rule_files: [rules.yaml]
evaluation_interval: 5m
tests:
  - name: one cluster of many that falls silent warns, pages instead after a day, and goes on until it is back
    interval: 5m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a"}', values: 0+300x1 stale _x862 259500+300x5}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="b"}', values: 0+300x870}
    promql_expr_test:
      - expr: &firing count by (alertname, severity, cluster, reason) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: &silent [{labels: '{alertname="JoinkeeperDown", severity="warning", cluster="a"}', value: 1}]
      - {expr: *firing, eval_time: 23h, exp_samples: *silent}
      - expr: *firing
        eval_time: 25h
        exp_samples: &paging [{labels: '{alertname="JoinkeeperDown", severity="critical", cluster="a"}', value: 1}]
      - {expr: *firing, eval_time: 3d, exp_samples: *paging}
      - {expr: *firing, eval_time: 3d10m, exp_samples: []}

  - name: a cluster that is stopped every night never pages
    interval: 5m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a"}', values: 0+300x1 stale _x141 43200+300x143 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 30h, exp_samples: *silent}

  - name: a keeper that is gone for a day pages, although the diagnosis lives
    interval: 5m
    input_series:
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="keeper"}', values: 0+300x1 stale}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="keeper", reason="OwnTokenUnavailable"}', values: 0x1 stale}
      - {series: 'joinkeeper_last_success_timestamp_seconds{job="joinkeeper", cluster="a", pod="diagnosis"}', values: 0+300x300}
      - {series: 'joinkeeper_finding{job="joinkeeper", cluster="a", pod="diagnosis", reason="ManagedNap"}', values: 0x300}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h, exp_samples: *silent}
      - {expr: *firing, eval_time: 25h, exp_samples: *paging}
