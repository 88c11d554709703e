# Prometheus alert rules. They take each scrape job for one cluster.
groups:
  - name: rangestore
    rules:
      - alert: RangestoreAbsent
        expr: absent(rangestore_has_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No member answers scrapes.

      - alert: RangestoreNoLeader
        expr: max by (job) (rangestore_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No member knows a leader, so only stale reads work. Run rangestore status.

      - alert: RangestoreDiskProblem
        expr: rangestore_disk_problem == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The member takes no new data. Its log says what is wrong with its disk.

      - alert: RangestoreVoterSilent
        expr: max by (job) (rangestore_silent_members{role="voter"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A voter does not answer the leader. Run rangestore status.

      - alert: RangestoreElections
        expr: max by (job) (increase(rangestore_leader_changes_total[15m])) > 6
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing. Look for a slow disk, a busy processor or a bad link.

      - alert: RangestoreMemberBehind
        expr: rangestore_lsn < on (job) group_left () max by (job) (rangestore_lsn offset 1m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The member is over a minute behind the others.

      # The member stops taking data at an eighth free, or 256 MiB if that is less.
      - alert: RangestoreDiskFilling
        expr: rangestore_disk_free_bytes / rangestore_disk_size_bytes < 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Less than a fifth of the disk is free.

      - alert: RangestoreOverloaded
        expr: rate(rangestore_errors_total{code="overloaded"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The member keeps refusing calls because a queue is full.

      - alert: RangestorePipelineBehind
        expr: max by (job) (rangestore_pipeline_lag_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pipeline is over ten minutes behind, and holds history back. Run rangestore pipe list.
