# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../../../../charts/evenkeel/files/alerts.yaml]
tests:
  - name: every replica vanishes, while another program's leader goes on
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="evenkeel"}', values: 1x10 stale}
      - {series: 'leader_election_master_status{job="kube-scheduler"}', values: 1x30}
    alert_rule_test:
      - {alertname: EvenkeelNotScraped, eval_time: 10m}
      - {alertname: EvenkeelNotScraped, eval_time: 14m}
      - alertname: EvenkeelNotScraped
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: critical}
            exp_annotations:
              summary: 'No replica of the control plane answers Prometheus.'
              runbook: docs/tasks/alerts.md#evenkeelnotscraped

  - name: a handover, and later no leader
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="evenkeel", instance="a"}', values: 1x4 0x25}
      - {series: 'leader_election_master_status{job="evenkeel", instance="b"}', values: 0x5 1x9 0x14}
    alert_rule_test:
      - {alertname: EvenkeelNoLeader, eval_time: 6m}
      - {alertname: EvenkeelNoLeader, eval_time: 14m}
      - alertname: EvenkeelNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: critical}
            exp_annotations:
              summary: 'No replica leads, so nothing is placed, moved or failed over.'
              runbook: docs/tasks/alerts.md#evenkeelnoleader

  - name: one queue grows; the others drain, come in bursts or stay short
    interval: 1m
    input_series:
      - {series: 'workqueue_depth{job="evenkeel", name="binding"}', values: 0+50x60}
      - {series: 'workqueue_depth{job="evenkeel", name="draining"}', values: 9000-100x60}
      - {series: 'workqueue_depth{job="evenkeel", name="bursts"}', values: 0 900x5 0 1800x5 0 2700x5 0 3600x5 0 4500x5 0 5400x5 0 6300x5}
      - {series: 'workqueue_depth{job="evenkeel", name="short"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: EvenkeelQueueGrowing, eval_time: 20m}
      - alertname: EvenkeelQueueGrowing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, name: binding}
            exp_annotations:
              summary: 'The queue binding is long, and does not drain.'
              runbook: docs/tasks/alerts.md#evenkeelqueuegrowing

  - name: a queue fills, and then hangs
    interval: 1m
    input_series:
      - {series: 'workqueue_depth{job="evenkeel", name="binding"}', values: 0x30 5000x120}
    alert_rule_test:
      - {alertname: EvenkeelQueueGrowing, eval_time: 50m}
      - alertname: EvenkeelQueueGrowing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, name: binding}
            exp_annotations:
              summary: 'The queue binding is long, and does not drain.'
              runbook: docs/tasks/alerts.md#evenkeelqueuegrowing
      - alertname: EvenkeelQueueGrowing
        eval_time: 150m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, name: binding}
            exp_annotations:
              summary: 'The queue binding is long, and does not drain.'
              runbook: docs/tasks/alerts.md#evenkeelqueuegrowing

  - name: one worker hangs, and another has slow items
    interval: 1m
    input_series:
      - {series: 'workqueue_longest_running_processor_seconds{job="evenkeel", name="binding"}', values: 0+60x20 0x5}
      - {series: 'workqueue_longest_running_processor_seconds{job="evenkeel", name="work"}', values: 0+60x7 0+60x7 0+60x9}
    alert_rule_test:
      - {alertname: EvenkeelWorkerHung, eval_time: 9m}
      - alertname: EvenkeelWorkerHung
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, name: binding}
            exp_annotations:
              summary: 'A worker of the queue binding has been on one item for 10 minutes.'
              runbook: docs/tasks/alerts.md#evenkeelworkerhung
      - {alertname: EvenkeelWorkerHung, eval_time: 23m}

  - name: one member is down for long, and one for a moment
    interval: 1m
    input_series:
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="east"}', values: 1 0x20}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="west"}', values: 1x6 0x2 1x10}
    alert_rule_test:
      - {alertname: EvenkeelMemberNotReady, eval_time: 4m}
      - alertname: EvenkeelMemberNotReady
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, member_cluster: east}
            exp_annotations:
              summary: 'The member east is not Ready.'
              runbook: docs/tasks/alerts.md#evenkeelmembernotready

  - name: failover is suspended
    interval: 1m
    input_series:
      - {series: 'evenkeel_failover_suspended{job="evenkeel"}', values: 0x9 1x5 0x5}
    alert_rule_test:
      - {alertname: EvenkeelFailoverSuspended, eval_time: 9m}
      - alertname: EvenkeelFailoverSuspended
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: critical}
            exp_annotations:
              summary: 'Most members are down at once, and none is evacuated.'
              runbook: docs/tasks/alerts.md#evenkeelfailoversuspended
      - {alertname: EvenkeelFailoverSuspended, eval_time: 17m}

  - name: a Ready member refuses Works; one that is down has its own alert
    interval: 1m
    input_series:
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="east", state="Refused"}', values: 2x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="down", state="Refused"}', values: 7x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="west", state="Refused"}', values: 0x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="west", state="Applied"}', values: 9x20}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="east"}', values: 1x20}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="down"}', values: 0x20}
    alert_rule_test:
      - {alertname: EvenkeelAppliesFailing, eval_time: 9m}
      - alertname: EvenkeelAppliesFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, member_cluster: east}
            exp_annotations:
              summary: 'The member east refuses 2 of its Works.'
              runbook: docs/tasks/alerts.md#evenkeelappliesfailing

  - name: Works wait for a member that takes none, a busy one, and one that is down
    interval: 1m
    input_series:
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="east", state="Pending"}', values: 3x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="busy", state="Pending"}', values: 3x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="down", state="Pending"}', values: 3x20}
      - {series: 'evenkeel_apply_duration_seconds_count{job="evenkeel", member_cluster="east"}', values: 5x20}
      - {series: 'evenkeel_apply_duration_seconds_count{job="evenkeel", member_cluster="busy"}', values: 5+5x20}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="east"}', values: 1x20}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="down"}', values: 0x20}
    alert_rule_test:
      - {alertname: EvenkeelAppliesStuck, eval_time: 9m}
      - alertname: EvenkeelAppliesStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, member_cluster: east}
            exp_annotations:
              summary: 'The member east is Ready, but takes none of the Works that wait for it.'
              runbook: docs/tasks/alerts.md#evenkeelappliesstuck

  - name: a removal is held; others end, wait for a member that is down, or are kept on purpose
    interval: 1m
    input_series:
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="east", state="Leaving"}', values: 1x35 0x5}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="busy", state="Leaving"}', values: 4x20 0 4x20}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="down", state="Leaving"}', values: 3x40}
      - {series: 'evenkeel_works{job="evenkeel", member_cluster="west", state="Kept"}', values: 2x40}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="east"}', values: 1x40}
      - {series: 'cluster_ready_state{job="evenkeel", member_cluster="down"}', values: 0x40}
    alert_rule_test:
      - {alertname: EvenkeelRemovalHeld, eval_time: 29m}
      - alertname: EvenkeelRemovalHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, member_cluster: east}
            exp_annotations:
              summary: 'Copies that are to leave the member east, and have not: 1.'
              runbook: docs/tasks/alerts.md#evenkeelremovalheld
      - {alertname: EvenkeelRemovalHeld, eval_time: 38m}

  - name: a workload that awaits approval loses some replicas and then all; others serve
    interval: 1m
    input_series:
      - {series: 'evenkeel_workloads{job="evenkeel", namespace="shop", state="RollingOut"}', values: 1x20}
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="shop", trouble="Short"}', values: 1x7 stale}
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="shop", trouble="Down"}', values: _x8 1x12}
      - {series: 'evenkeel_workloads{job="evenkeel", namespace="suspended", state="NotReady"}', values: 1x20}
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="bank", trouble="Blocked"}', values: 1x20}
    alert_rule_test:
      - {alertname: EvenkeelWorkloadsDegraded, eval_time: 14m}
      - alertname: EvenkeelWorkloadsDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, namespace: shop}
            exp_annotations:
              summary: 'Workloads that are not ready in shop: 1.'
              runbook: docs/tasks/alerts.md#evenkeelworkloadsdegraded

  - name: one template waits long for its override, and one for a moment
    interval: 1m
    input_series:
      - {series: 'evenkeel_templates_unbound{job="evenkeel", namespace="shop"}', values: 1x14 stale}
      - {series: 'evenkeel_templates_unbound{job="evenkeel", namespace="blog"}', values: _x8 3x5 stale}
    alert_rule_test:
      - {alertname: EvenkeelTemplatesUnbound, eval_time: 9m}
      - alertname: EvenkeelTemplatesUnbound
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, namespace: shop}
            exp_annotations:
              summary: 'Templates that their policy cannot bind in shop: 1.'
              runbook: docs/tasks/alerts.md#evenkeeltemplatesunbound
      - {alertname: EvenkeelTemplatesUnbound, eval_time: 17m}

  - name: a bad image outlasts a change of leader; a slow start does not count
    interval: 1m
    input_series:
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="shop", trouble="Unhealthy", instance="a"}', values: 2x11}
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="shop", trouble="Unhealthy", instance="b"}', values: _x12 2x18}
      - {series: 'evenkeel_workloads_in_trouble{job="evenkeel", namespace="blog", trouble="Down"}', values: _x9 1x8 stale}
      - {series: 'evenkeel_workloads{job="evenkeel", namespace="blog", state="Ready"}', values: 5x30}
    alert_rule_test:
      - {alertname: EvenkeelWorkloadsDegraded, eval_time: 14m}
      - alertname: EvenkeelWorkloadsDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, namespace: shop}
            exp_annotations:
              summary: 'Workloads that are not ready in shop: 2.'
              runbook: docs/tasks/alerts.md#evenkeelworkloadsdegraded
      - {alertname: EvenkeelWorkloadsUnplaced, eval_time: 16m}

  - name: a cluster-scoped object has no placement
    interval: 1m
    input_series:
      - {series: 'evenkeel_workloads{job="evenkeel", state="Unschedulable"}', values: 1x20}
    alert_rule_test:
      - {alertname: EvenkeelWorkloadsUnplaced, eval_time: 9m}
      - alertname: EvenkeelWorkloadsUnplaced
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning}
            exp_annotations:
              summary: 'Workloads that cannot be placed in the cluster scope: 1.'
              runbook: docs/tasks/alerts.md#evenkeelworkloadsunplaced

  - name: a move stalls, and goes on
    interval: 1m
    input_series:
      - {series: 'evenkeel_moves_stalled{job="evenkeel"}', values: 0x9 1x9 0x5}
    alert_rule_test:
      - {alertname: EvenkeelMoveStalled, eval_time: 9m}
      - alertname: EvenkeelMoveStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning}
            exp_annotations:
              summary: 'Moves that are past their deadline with no progress: 1.'
              runbook: docs/tasks/alerts.md#evenkeelmovestalled
      - {alertname: EvenkeelMoveStalled, eval_time: 21m}

  - name: a release fails and is rolled back, until the template is mended
    interval: 1m
    input_series:
      - {series: 'evenkeel_releases{job="evenkeel", namespace="shop", phase="Failed"}', values: _x5 1x1 stale}
      - {series: 'evenkeel_releases{job="evenkeel", namespace="shop", phase="RolledBack"}', values: _x7 1x9 stale}
      - {series: 'evenkeel_releases{job="evenkeel", namespace="blog", phase="Complete"}', values: 4x30}
    alert_rule_test:
      - {alertname: EvenkeelReleaseFailed, eval_time: 4m}
      - alertname: EvenkeelReleaseFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, namespace: shop}
            exp_annotations:
              summary: 'A release in shop has failed.'
              runbook: docs/tasks/alerts.md#evenkeelreleasefailed
      - {alertname: EvenkeelReleaseFailed, eval_time: 18m}

  - name: a release is held, one soaks, and one waits for a person
    interval: 4m
    input_series:
      - {series: 'evenkeel_releases{job="evenkeel", namespace="shop", phase="Held"}', values: 1x200}
      - {series: 'evenkeel_releases{job="evenkeel", namespace="blog", phase="Soaking"}', values: 1x200}
      - {series: 'evenkeel_releases{job="evenkeel", namespace="bank", phase="AwaitingApproval"}', values: 1x200}
    alert_rule_test:
      - {alertname: EvenkeelReleaseStuck, eval_time: 59m}
      - alertname: EvenkeelReleaseStuck
        eval_time: 61m
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: warning, namespace: shop, phase: Held}
            exp_annotations:
              summary: 'A release in shop has been Held for an hour.'
              runbook: docs/tasks/alerts.md#evenkeelreleasestuck
      - {alertname: EvenkeelReleaseWaiting, eval_time: 11h}
      - alertname: EvenkeelReleaseWaiting
        eval_time: 13h
        exp_alerts:
          - exp_labels: {job: evenkeel, severity: info, namespace: bank, phase: AwaitingApproval}
            exp_annotations:
              summary: 'A release in bank has been AwaitingApproval for 12 hours.'
              runbook: docs/tasks/alerts.md#evenkeelreleasewaiting
