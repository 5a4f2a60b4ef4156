# Example rules for Prometheus. They expect the scrape jobs jobferry-hub and jobferry-syncer.
# docs/monitoring.md says what to do about each.
groups:
- name: jobferry-hub
  rules:
  - alert: JobferryNoLeadingHub
    expr: absent(leader_election_master_status{job="jobferry-hub"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No hub leads, so no job starts.
  - alert: JobferryClusterNotReady
    expr: max by (target) (jobferry_target_ready) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Cluster {{ $labels.target }} sends no heartbeat, and gets no jobs.
  - alert: JobferryShardNotReady
    expr: max by (shard) (jobferry_shard_ready) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The hub cannot use the shard {{ $labels.shard }} of kcp, so new jobs of its workspaces wait.
  # The threshold suits init --token-lifetime 24h. Use half of a shorter lifetime.
  - alert: JobferryHubCredentialExpiring
    expr: (jobferry_credential_expiry_timestamp_seconds{job="jobferry-hub"} > 0) - time() < 12 * 3600
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The credential of the hub {{ $labels.instance }} ends within 12 hours, and then no job starts.
  - alert: JobferryQueueStuck
    expr: max by (cluster_queue) (jobferry_pending_jobs) > 0 unless max by (cluster_queue) (jobferry_admitted_jobs) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: ClusterQueue {{ $labels.cluster_queue }} has waiting jobs, and has run none for an hour.
  - alert: JobferrySlowDispatch
    expr: histogram_quantile(0.9, sum by (target, le) (rate(jobferry_dispatch_seconds_bucket[10m]))) > 30
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Admitted jobs take over 30 seconds to start on {{ $labels.target }}.
  - alert: JobferryFrequentPreemption
    expr: sum by (cluster_queue) (increase(jobferry_preemptions_total[1h])) > 50
    for: 15m
    labels: {severity: info}
    annotations:
      summary: ClusterQueue {{ $labels.cluster_queue }} had over 50 preemptions in an hour.
  - alert: JobferryHistoryDown
    expr: jobferry_history_up == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The hub {{ $labels.instance }} cannot write its history. Jobs run, and their usage may go unrecorded.
- name: jobferry-hub-and-syncer
  rules:
  - alert: JobferryReconcileErrors
    expr: >-
      rate(jobferry_reconcile_errors_total[10m]) > 0.1
      or rate(controller_runtime_reconcile_errors_total{job="jobferry-hub"}[10m]) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.controller }} controller of {{ $labels.instance }} keeps failing.
  - alert: JobferryHungWatches
    expr: increase(jobferry_hung_watches_total[30m]) > 3
    labels: {severity: warning}
    annotations:
      summary: The watches of {{ $labels.instance }} keep hanging.
- name: jobferry-syncer
  rules:
  # The threshold is half of the default for sync --token-lifetime.
  - alert: JobferryCredentialExpiring
    expr: (jobferry_credential_expiry_timestamp_seconds{job="jobferry-syncer"} > 0) - time() < 12 * 3600
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The syncer {{ $labels.instance }} has not renewed its credential, which ends within 12 hours.
