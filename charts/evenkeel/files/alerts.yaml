# Prometheus rules for a control plane that is scraped as the job "evenkeel". The chart puts in its own job's name.
# Each takes a maximum, since a dead leader's last figures may be seen beside the new one's.
groups:
  - name: evenkeel
    rules:
      - alert: EvenkeelNotScraped
        expr: absent(leader_election_master_status{job="evenkeel"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the control plane answers Prometheus.
          runbook: docs/tasks/alerts.md#evenkeelnotscraped
      - alert: EvenkeelNoLeader
        expr: max by (job) (leader_election_master_status{job="evenkeel"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so nothing is placed, moved or failed over.
          runbook: docs/tasks/alerts.md#evenkeelnoleader
      - alert: EvenkeelQueueGrowing
        # The lowest points of two periods are compared, so that neither bursts nor a backlog that drains count.
        expr: |-
          max by (job, name) (
            min_over_time(workqueue_depth{job="evenkeel"}[10m]) > 100
            and min_over_time(workqueue_depth{job="evenkeel"}[10m]) > 0.95 * min_over_time(workqueue_depth{job="evenkeel"}[10m] offset 10m)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue {{ $labels.name }} is long, and does not drain.
          runbook: docs/tasks/alerts.md#evenkeelqueuegrowing
      - alert: EvenkeelWorkerHung
        expr: max by (job, name) (workqueue_longest_running_processor_seconds{job="evenkeel"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker of the queue {{ $labels.name }} has been on one item for 10 minutes.
          runbook: docs/tasks/alerts.md#evenkeelworkerhung

      - alert: EvenkeelMemberNotReady
        expr: max by (job, member_cluster) (cluster_ready_state{job="evenkeel"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The member {{ $labels.member_cluster }} is not Ready.
          runbook: docs/tasks/alerts.md#evenkeelmembernotready
      - alert: EvenkeelFailoverSuspended
        expr: max by (job) (evenkeel_failover_suspended{job="evenkeel"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most members are down at once, and none is evacuated.
          runbook: docs/tasks/alerts.md#evenkeelfailoversuspended
      - alert: EvenkeelAppliesFailing
        expr: |-
          max by (job, member_cluster) (evenkeel_works{job="evenkeel", state="Refused"}) > 0
          unless on (job, member_cluster) cluster_ready_state{job="evenkeel"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The member {{ $labels.member_cluster }} refuses {{ $value }} of its Works.
          runbook: docs/tasks/alerts.md#evenkeelappliesfailing
      - alert: EvenkeelAppliesStuck
        expr: |-
          max by (job, member_cluster) (evenkeel_works{job="evenkeel", state="Pending"}) > 0
          unless on (job, member_cluster) (
            rate(evenkeel_apply_duration_seconds_count{job="evenkeel"}[5m]) > 0 or cluster_ready_state{job="evenkeel"} == 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The member {{ $labels.member_cluster }} is Ready, but takes none of the Works that wait for it.
          runbook: docs/tasks/alerts.md#evenkeelappliesstuck
      - alert: EvenkeelRemovalHeld
        expr: |-
          max by (job, member_cluster) (evenkeel_works{job="evenkeel", state="Leaving"}) > 0
          unless on (job, member_cluster) cluster_ready_state{job="evenkeel"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Copies that are to leave the member {{ $labels.member_cluster }}, and have not: {{ $value }}.'
          runbook: docs/tasks/alerts.md#evenkeelremovalheld

      - alert: EvenkeelWorkloadsDegraded
        expr: |-
          sum by (job, namespace) (
            max by (job, namespace, trouble) (evenkeel_workloads_in_trouble{job="evenkeel", trouble=~"Down|Short|Unhealthy"})
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Workloads that are not ready in {{ or $labels.namespace "the cluster scope" }}: {{ $value }}.'
          runbook: docs/tasks/alerts.md#evenkeelworkloadsdegraded
      - alert: EvenkeelWorkloadsUnplaced
        expr: max by (job, namespace) (evenkeel_workloads{job="evenkeel", state="Unschedulable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Workloads that cannot be placed in {{ or $labels.namespace "the cluster scope" }}: {{ $value }}.'
          runbook: docs/tasks/alerts.md#evenkeelworkloadsunplaced
      - alert: EvenkeelTemplatesUnbound
        expr: max by (job, namespace) (evenkeel_templates_unbound{job="evenkeel"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Templates that their policy cannot bind in {{ or $labels.namespace "the cluster scope" }}: {{ $value }}.'
          runbook: docs/tasks/alerts.md#evenkeeltemplatesunbound
      - alert: EvenkeelMoveStalled
        expr: max by (job) (evenkeel_moves_stalled{job="evenkeel"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Moves that are past their deadline with no progress: {{ $value }}.'
          runbook: docs/tasks/alerts.md#evenkeelmovestalled
      - alert: EvenkeelReleaseFailed
        expr: max by (job, namespace) (evenkeel_releases{job="evenkeel", phase=~"Failed|RolledBack"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A release in {{ $labels.namespace }} has failed.
          runbook: docs/tasks/alerts.md#evenkeelreleasefailed
      - alert: EvenkeelReleaseStuck
        expr: max by (job, namespace, phase) (evenkeel_releases{job="evenkeel", phase=~"Progressing|Held"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A release in {{ $labels.namespace }} has been {{ $labels.phase }} for an hour.
          runbook: docs/tasks/alerts.md#evenkeelreleasestuck
      - alert: EvenkeelReleaseWaiting
        expr: max by (job, namespace, phase) (evenkeel_releases{job="evenkeel", phase=~"AwaitingApproval|Paused"}) > 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: A release in {{ $labels.namespace }} has been {{ $labels.phase }} for 12 hours.
          runbook: docs/tasks/alerts.md#evenkeelreleasewaiting
