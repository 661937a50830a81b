rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: Unhealthy fires at once, and Degraded never
    interval: 1m
    input_series:
      - {series: 'plegkit_health_state{instance="a", state="Degraded"}', values: 1x2 0x5}
      - {series: 'plegkit_health_state{instance="a", state="Unhealthy"}', values: 0x2 1x2 0x2}
    alert_rule_test:
      - {eval_time: 2m, alertname: PLEGUnhealthy, exp_alerts: []}
      - eval_time: 3m
        alertname: PLEGUnhealthy
        exp_alerts:
          - exp_labels: {instance: a, state: Unhealthy, severity: critical}
            exp_annotations:
              summary: The container runtime on a has failed as a whole.
      - {eval_time: 6m, alertname: PLEGUnhealthy, exp_alerts: []}

  - name: A start that takes two minutes is fine, and one that never ends is not
    interval: 1m
    input_series:
      - {series: 'plegkit_health_state{instance="a", state="Starting"}', values: 1x10}
      - {series: 'plegkit_health_state{instance="a", state="Stopped"}', values: 0x10}
      - {series: 'plegkit_health_state{instance="b", state="Starting"}', values: 1x2 0x8}
    alert_rule_test:
      - {eval_time: 2m, alertname: PLEGNotRunning, exp_alerts: []}
      - eval_time: 5m
        alertname: PLEGNotRunning
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The PLEG on a has never listed its runtime, or has stopped.

  - name: A list that hangs and then fails is one alert
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="ListBlocked"}', values: 0 1 0 0}
      - {series: 'plegkit_problems{instance="a", reason="ListFailing"}', values: 0 0 1 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: PLEGListsFailing, exp_alerts: []}
      - eval_time: 2m
        alertname: PLEGListsFailing
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Lists hang or fail on a, so new containers go unseen.
      - {eval_time: 3m, alertname: PLEGListsFailing, exp_alerts: []}

  - name: Stuck and failing containers add up
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="StatusStuck"}', values: 2x10}
      - {series: 'plegkit_problems{instance="a", reason="StatusFailing"}', values: 1x10}
      - {series: 'plegkit_problems{instance="b", reason="StatusStuck"}', values: 1x3 0x7}
    alert_rule_test:
      - {eval_time: 4m, alertname: PLEGContainersUnreadable, exp_alerts: []}
      - eval_time: 5m
        alertname: PLEGContainersUnreadable
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The status of 3 container(s) on a cannot be read.

  - name: A backlog must last
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="Backlog"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: PLEGBacklog, exp_alerts: []}
      - eval_time: 10m
        alertname: PLEGBacklog
        exp_alerts:
          - exp_labels: {instance: a, reason: Backlog, severity: warning}
            exp_annotations:
              summary: The runtime on a cannot keep up with status calls.

  - name: A reader that has stopped fires, and one that lags a little does not
    interval: 1m
    input_series:
      - {series: 'plegkit_subscriber_lag_seconds{instance="a"}', values: 0+60x10}
      - {series: 'plegkit_subscriber_lag_seconds{instance="b"}', values: 30x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: PLEGSubscriberBehind, exp_alerts: []}
      - eval_time: 7m
        alertname: PLEGSubscriberBehind
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A reader of events on a is more than a minute behind.

  - name: A lost stream must last
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="StreamLost"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PLEGStreamLost, exp_alerts: []}
      - eval_time: 15m
        alertname: PLEGStreamLost
        exp_alerts:
          - exp_labels: {instance: a, reason: StreamLost, severity: info}
            exp_annotations:
              summary: The event stream on a is down, and the PLEG polls.

  - name: Steady misses fire, and a few do not
    interval: 1m
    input_series:
      - {series: 'plegkit_missed_events_total{instance="a"}', values: 0+2x40}
      - {series: 'plegkit_missed_events_total{instance="b"}', values: 0x10 5x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: PLEGStreamMissesEvents, exp_alerts: []}
      - eval_time: 25m
        alertname: PLEGStreamMissesEvents
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations:
              summary: The event stream on a keeps missing changes.

  - name: Updates that stay cut fire, and a slow resize does not
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="UpdateCut"}', values: 2x20}
      - {series: 'plegkit_problems{instance="b", reason="UpdateCut"}', values: 1x7 0x13}
    alert_rule_test:
      - {eval_time: 9m, alertname: PLEGUpdatesCut, exp_alerts: []}
      - eval_time: 11m
        alertname: PLEGUpdatesCut
        exp_alerts:
          - exp_labels: {instance: a, reason: UpdateCut, severity: warning}
            exp_annotations:
              summary: 2 container(s) on a cannot be resized without stalling the node.

  - name: An exit that the runtime goes on missing fires, and one that it sees late does not
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="ProcessGone"}', values: 0 2 2 0}
      - {series: 'plegkit_problems{instance="b", reason="ProcessGone"}', values: 0 1 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: PLEGProcessGone, exp_alerts: []}
      - eval_time: 2m
        alertname: PLEGProcessGone
        exp_alerts:
          - exp_labels: {instance: a, reason: ProcessGone, severity: warning}
            exp_annotations:
              summary: 2 container(s) on a have died, and the runtime says that they run.
      - {eval_time: 3m, alertname: PLEGProcessGone, exp_alerts: []}

  - name: A stuck shim must last
    interval: 1m
    input_series:
      - {series: 'plegkit_problems{instance="a", reason="ShimStuck"}', values: 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: PLEGShimStuck, exp_alerts: []}
      - eval_time: 2m
        alertname: PLEGShimStuck
        exp_alerts:
          - exp_labels: {instance: a, reason: ShimStuck, severity: warning}
            exp_annotations:
              summary: The shim of 1 pod(s) on a does not answer.

  - name: A lack of descriptors fires, and a lack of the host's PIDs does not
    interval: 1m
    input_series:
      - {series: 'plegkit_unwatched_containers{instance="a", reason="NoDescriptors"}', values: 4x20}
      - {series: 'plegkit_unwatched_containers{instance="b", reason="NotVisible"}', values: 90x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PLEGOutOfDescriptors, exp_alerts: []}
      - eval_time: 15m
        alertname: PLEGOutOfDescriptors
        exp_alerts:
          - exp_labels: {instance: a, reason: NoDescriptors, severity: info}
            exp_annotations:
              summary: The process watcher on a lacks file descriptors for 4 container(s).

  - name: A node that loses its watcher fires, and a new pod, a removed node or a node that never had one does not
    interval: 1m
    input_series:
      - {series: 'up{job="kubelet", node="evicted"}', values: 1x20}
      - {series: 'up{job="plegkit", node="evicted", instance="a"}', values: 1x4 stale}
      - {series: 'plegkit_health_state{job="plegkit", node="evicted", instance="a", state="Healthy"}', values: 1x4 stale}
      # A patched kubelet has the same metrics, but is another watcher.
      - {series: 'plegkit_health_state{job="kubelet", node="evicted", state="Healthy"}', values: 1x20}

      - {series: 'up{job="plegkit", node="crashing", instance="b"}', values: 1x4 0x6 1x8}
      - {series: 'plegkit_health_state{job="plegkit", node="crashing", instance="b", state="Healthy"}', values: 1x4 stale _x6 1x8}

      - {series: 'up{job="kubelet", node="upgraded"}', values: 1x20}
      - {series: 'plegkit_health_state{job="plegkit", node="upgraded", instance="old", state="Healthy"}', values: 1x4 stale}
      - {series: 'plegkit_health_state{job="plegkit", node="upgraded", instance="new", state="Healthy"}', values: _x7 1x13}

      - {series: 'up{job="kubelet", node="removed"}', values: 1x4 stale}
      - {series: 'plegkit_health_state{job="plegkit", node="removed", instance="c", state="Healthy"}', values: 1x4 stale}

      - {series: 'up{job="kubelet", node="never"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: PLEGWatcherVanished, exp_alerts: []}
      - eval_time: 10m
        alertname: PLEGWatcherVanished
        exp_alerts:
          - &evicted
            exp_labels: {job: plegkit, node: evicted, severity: warning}
            exp_annotations:
              summary: The PLEG on evicted no longer gives metrics.
          - exp_labels: {job: plegkit, node: crashing, severity: warning}
            exp_annotations:
              summary: The PLEG on crashing no longer gives metrics.
      - {eval_time: 20m, alertname: PLEGWatcherVanished, exp_alerts: [*evicted]}

  - name: With no node label, a watcher that is down fires, and another program does not
    interval: 1m
    input_series:
      - {series: 'up{job="agents", instance="a"}', values: 1x4 0x15}
      - {series: 'plegkit_health_state{job="agents", instance="a", state="Healthy"}', values: 1x4 stale}
      - {series: 'up{job="agents", instance="b"}', values: 1x4 0x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: PLEGWatcherVanished, exp_alerts: []}
      - eval_time: 10m
        alertname: PLEGWatcherVanished
        exp_alerts:
          - exp_labels: {job: agents, instance: a, severity: warning}
            exp_annotations:
              summary: The PLEG on a no longer gives metrics.
