# Prometheus alert rules for plegkit's metrics. docs/troubleshooting.md says what
# to do about each. Test a change with: promtool test rules deploy/alerts_test.yaml
groups:
  - name: plegkit
    rules:
      - alert: PLEGUnhealthy
        # The state comes only after the health threshold, so there is no "for".
        expr: plegkit_health_state{state="Unhealthy"} == 1
        labels:
          severity: critical
        annotations:
          summary: The container runtime on {{ $labels.instance }} has failed as a whole.

      - alert: PLEGNotRunning
        expr: sum without (state) (plegkit_health_state{state=~"Starting|Stopped"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The PLEG on {{ $labels.instance }} has never listed its runtime, or has stopped.

      - alert: PLEGListsFailing
        expr: sum without (reason) (plegkit_problems{reason=~"ListBlocked|ListFailing|ListTooLarge|ListSlow"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Lists hang or fail on {{ $labels.instance }}, so new containers go unseen.

      - alert: PLEGContainersUnreadable
        expr: sum without (reason) (plegkit_problems{reason=~"StatusStuck|StatusFailing"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The status of {{ $value }} container(s) on {{ $labels.instance }} cannot be read.

      - alert: PLEGUpdatesCut
        # By then the default allowances have all been tried.
        expr: plegkit_problems{reason="UpdateCut"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} container(s) on {{ $labels.instance }} cannot be resized without stalling the node.'

      - alert: PLEGBacklog
        expr: plegkit_problems{reason="Backlog"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The runtime on {{ $labels.instance }} cannot keep up with status calls.

      - alert: PLEGSubscriberBehind
        expr: plegkit_subscriber_lag_seconds > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A reader of events on {{ $labels.instance }} is more than a minute behind.

      - alert: PLEGStreamLost
        expr: plegkit_problems{reason="StreamLost"} > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The event stream on {{ $labels.instance }} is down, and the PLEG polls.

      - alert: PLEGStreamMissesEvents
        expr: increase(plegkit_missed_events_total[15m]) > 10
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The event stream on {{ $labels.instance }} keeps missing changes.
