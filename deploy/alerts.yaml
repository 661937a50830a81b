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

      - alert: PLEGWatcherVanished
        # Every other alert is silent without its watcher. The first half needs a
        # "node" label, and asks that something on the node is still a target, so that
        # a new pod or a removed node does not fire. The second is for targets without it.
        expr: |
          (
            group by (job, node) (last_over_time(plegkit_health_state{node!=""}[1d]))
            unless on (job, node) plegkit_health_state
            and on (node) up
          ) or (
            up{node=""} == 0
            and on (job, instance) last_over_time(plegkit_health_state[1d])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The PLEG on {{ or $labels.node $labels.instance }} no longer gives metrics.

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

      - alert: PLEGProcessGone
        expr: plegkit_problems{reason="ProcessGone"} > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} container(s) on {{ $labels.instance }} have died, and the runtime says that they run.'

      - alert: PLEGShimStuck
        expr: plegkit_problems{reason="ShimStuck"} > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The shim of {{ $value }} pod(s) on {{ $labels.instance }} does not answer.

      - alert: PLEGUpdatesCut
        # By then any resize that is only slow has completed.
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

      - alert: PLEGOutOfDescriptors
        # The other reasons for an unwatched container are lasting facts of a node's set-up.
        expr: plegkit_unwatched_containers{reason="NoDescriptors"} > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The process watcher on {{ $labels.instance }} lacks file descriptors for {{ $value }} container(s).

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
