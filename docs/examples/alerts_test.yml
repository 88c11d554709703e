# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy cluster, with one election and one burst
    interval: 1m
    input_series:
      - {series: 'rangestore_has_leader{job="j",member="a"}', values: 1x9 0 1x10}
      - {series: 'rangestore_disk_problem{job="j",member="a"}', values: 0x20}
      - {series: 'rangestore_silent_members{job="j",member="a",role="voter"}', values: 0x9 1 0x10}
      - {series: 'rangestore_silent_members{job="j",member="a",role="learner"}', values: 1x20}
      - {series: 'rangestore_leader_changes_total{job="j",member="a"}', values: 1x9 2x10}
      - {series: 'rangestore_lsn{job="j",member="a"}', values: 100+100x20}
      - {series: 'rangestore_lsn{job="j",member="b"}', values: 90+100x20}
      - {series: 'rangestore_disk_free_bytes{job="j",member="a"}', values: 30x20}
      - {series: 'rangestore_disk_size_bytes{job="j",member="a"}', values: 100x20}
      - {series: 'rangestore_errors_total{job="j",member="a",code="overloaded"}', values: 0x8 500x11}
      - {series: 'rangestore_errors_total{job="j",member="a",code="fenced"}', values: 0+9x20}
      - {series: 'rangestore_pipeline_lag_seconds{job="j",member="a"}', values: 30x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: a cluster with every trouble
    interval: 1m
    input_series:
      - {series: 'rangestore_has_leader{job="j",member="a"}', values: 0x20}
      - {series: 'rangestore_disk_problem{job="j",member="a"}', values: 1x20}
      - {series: 'rangestore_silent_members{job="j",member="a",role="voter"}', values: 1x20}
      - {series: 'rangestore_leader_changes_total{job="j",member="a"}', values: 1+1x20}
      - {series: 'rangestore_lsn{job="j",member="a"}', values: 100+100x20}
      - {series: 'rangestore_lsn{job="j",member="b"}', values: 100x20}
      - {series: 'rangestore_disk_free_bytes{job="j",member="a"}', values: 10x20}
      - {series: 'rangestore_disk_size_bytes{job="j",member="a"}', values: 100x20}
      - {series: 'rangestore_errors_total{job="j",member="a",code="overloaded"}', values: 0+9x20}
      - {series: 'rangestore_pipeline_lag_seconds{job="j",member="a"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RangestoreNoLeader"}', value: 1}
          - {labels: '{alertname="RangestoreDiskProblem",member="a"}', value: 1}
          - {labels: '{alertname="RangestoreVoterSilent"}', value: 1}
          - {labels: '{alertname="RangestoreElections"}', value: 1}
          - {labels: '{alertname="RangestoreMemberBehind",member="b"}', value: 1}
          - {labels: '{alertname="RangestoreDiskFilling",member="a"}', value: 1}
          - {labels: '{alertname="RangestoreOverloaded",member="a"}', value: 1}
          - {labels: '{alertname="RangestorePipelineBehind"}', value: 1}

  - name: no cluster
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RangestoreAbsent"}', value: 1}
