# Run by make test-alerts.
rule_files: [alerts.yaml]
tests:
- name: the leader goes, and the standby does not take over
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="jobferry-hub",instance="a"}', values: 1x10 stale}
  - {series: 'leader_election_master_status{job="jobferry-hub",instance="b"}', values: 0x30}
  - {series: 'leader_election_master_status{job="jobferry-syncer",instance="c"}', values: 1x30}
  alert_rule_test:
  - {eval_time: 10m, alertname: JobferryNoLeadingHub}
  - eval_time: 20m
    alertname: JobferryNoLeadingHub
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No hub leads, so no job starts."}

- name: one cluster and one queue are in trouble
  interval: 1m
  input_series:
  - {series: 'jobferry_target_ready{target="east"}', values: 1x70}
  - {series: 'jobferry_target_ready{target="west"}', values: 0x70}
  - {series: 'jobferry_pending_jobs{cluster_queue="busy"}', values: 9x70}
  - {series: 'jobferry_admitted_jobs{cluster_queue="busy"}', values: 2x70}
  - {series: 'jobferry_pending_jobs{cluster_queue="stuck"}', values: 1x70}
  - {series: 'jobferry_admitted_jobs{cluster_queue="stuck"}', values: 0x70}
  - {series: 'jobferry_preemptions_total{cluster_queue="busy",reason="InClusterQueue"}', values: 0+2x70}
  - {series: 'jobferry_preemptions_total{cluster_queue="stuck",reason="InClusterQueue"}', values: 80x70}
  - {series: 'jobferry_dispatch_seconds_bucket{target="east",le="30"}', values: 0+10x70}
  - {series: 'jobferry_dispatch_seconds_bucket{target="east",le="+Inf"}', values: 0+10x70}
  - {series: 'jobferry_dispatch_seconds_bucket{target="west",le="30"}', values: 0+1x70}
  - {series: 'jobferry_dispatch_seconds_bucket{target="west",le="60"}', values: 0+10x70}
  - {series: 'jobferry_dispatch_seconds_bucket{target="west",le="+Inf"}', values: 0+10x70}
  alert_rule_test:
  - eval_time: 65m
    alertname: JobferryClusterNotReady
    exp_alerts:
    - exp_labels: {severity: warning, target: west}
      exp_annotations: {summary: "Cluster west sends no heartbeat, and gets no jobs."}
  - eval_time: 65m
    alertname: JobferryQueueStuck
    exp_alerts:
    - exp_labels: {severity: warning, cluster_queue: stuck}
      exp_annotations: {summary: "ClusterQueue stuck has waiting jobs, and has run none for an hour."}
  - eval_time: 65m
    alertname: JobferrySlowDispatch
    exp_alerts:
    - exp_labels: {severity: warning, target: west}
      exp_annotations: {summary: Admitted jobs take over 30 seconds to start on west.}
  - eval_time: 65m
    alertname: JobferryFrequentPreemption
    exp_alerts:
    - exp_labels: {severity: info, cluster_queue: busy}
      exp_annotations: {summary: ClusterQueue busy had over 50 preemptions in an hour.}

- name: one syncer loses kcp
  interval: 1m
  input_series:
  - {series: 'jobferry_reconcile_errors_total{job="jobferry-syncer",instance="east",controller="assignment"}', values: 5x40}
  - {series: 'jobferry_reconcile_errors_total{job="jobferry-syncer",instance="west",controller="assignment"}', values: 0+30x40}
  - {series: 'jobferry_hung_watches_total{instance="east"}', values: 9x40}
  - {series: 'jobferry_hung_watches_total{instance="west"}', values: 0+1x40}
  - {series: 'jobferry_credential_expiry_timestamp_seconds{job="jobferry-syncer",instance="east"}', values: 9999999x40}
  - {series: 'jobferry_credential_expiry_timestamp_seconds{job="jobferry-syncer",instance="standby"}', values: 0x40}
  - {series: 'jobferry_credential_expiry_timestamp_seconds{job="jobferry-syncer",instance="west"}', values: 3600x40}
  alert_rule_test:
  - eval_time: 35m
    alertname: JobferryReconcileErrors
    exp_alerts:
    - exp_labels: {severity: warning, job: jobferry-syncer, instance: west, controller: assignment}
      exp_annotations: {summary: The assignment controller of west keeps failing.}
  - eval_time: 35m
    alertname: JobferryHungWatches
    exp_alerts:
    - exp_labels: {severity: warning, instance: west}
      exp_annotations: {summary: The watches of west keep hanging.}
  - eval_time: 35m
    alertname: JobferryCredentialExpiring
    exp_alerts:
    - exp_labels: {severity: critical, job: jobferry-syncer, instance: west}
      exp_annotations: {summary: "The syncer west has not renewed its credential, which ends within 12 hours."}
  - {eval_time: 35m, alertname: JobferryHubCredentialExpiring}

- name: one shard stays down, one restarts, and one is retired
  interval: 1m
  input_series:
  - {series: 'jobferry_shard_ready{shard="up"}', values: 1x30}
  - {series: 'jobferry_shard_ready{shard="down"}', values: 1x10 0x20}
  - {series: 'jobferry_shard_ready{shard="restarts"}', values: 1x17 0x2 1x10}
  - {series: 'jobferry_shard_ready{shard="retired"}', values: 1x10 0x7 stale}
  alert_rule_test:
  - {eval_time: 14m, alertname: JobferryShardNotReady}
  - eval_time: 20m
    alertname: JobferryShardNotReady
    exp_alerts:
    - exp_labels: {severity: critical, shard: down}
      exp_annotations: {summary: "The hub cannot use the shard down of kcp, so new jobs of its workspaces wait."}

- name: one hub renews a day's token every six hours, and one does not
  interval: 1m
  input_series:
  - {series: 'jobferry_credential_expiry_timestamp_seconds{job="jobferry-hub",instance="a"}', values: 86400x359 108000x359 129600x70}
  - {series: 'jobferry_credential_expiry_timestamp_seconds{job="jobferry-hub",instance="b"}', values: 86400x790}
  alert_rule_test:
  - {eval_time: 11h, alertname: JobferryHubCredentialExpiring}
  - eval_time: 13h
    alertname: JobferryHubCredentialExpiring
    exp_alerts:
    - exp_labels: {severity: critical, job: jobferry-hub, instance: b}
      exp_annotations: {summary: "The credential of the hub b ends within 12 hours, and then no job starts."}
  - {eval_time: 13h, alertname: JobferryCredentialExpiring}

- name: one hub's store stays down, and another's restarts
  interval: 1m
  input_series:
  - {series: 'jobferry_history_up{instance="a"}', values: 1x5 0x20}
  - {series: 'jobferry_history_up{instance="b"}', values: 1x15 0x2 1x8}
  alert_rule_test:
  - eval_time: 20m
    alertname: JobferryHistoryDown
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations: {summary: "The hub a cannot write its history. Jobs run, and their usage may go unrecorded."}
