# SPDX-License-Identifier: GPL-2.0-only
# Alerts for Prometheus. Name this file under `rule_files`. See monitoring.md.
groups:
  - name: numadrain
    rules:
      - alert: NumadrainEventsLost
        expr: >-
          sum without (node) (increase(numadrain_lost_events_total[5m])) > 0
          or sum without (node) (increase(numadrain_lost_packets_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost events, with the cause {{ $labels.cause }}"
      - alert: NumadrainTraceCut
        expr: >-
          sum without (node) (increase(numadrain_cuts_total[5m])) > 0
          or numadrain_earlier_run_cut == 1
        labels: {severity: warning}
        annotations:
          summary: "A trace on {{ $labels.instance }} was cut while its tracer went on"
      - alert: NumadrainDiskInTrouble
        expr: >-
          numadrain_sink_busy_seconds > 5 or numadrain_sink_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sink }} on {{ $labels.instance }} is stalled, full or failing"
      - alert: NumadrainRingStalled
        expr: >-
          numadrain_stalled_rings > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A writer has left a ring stalled on {{ $labels.instance }}"
      - alert: NumadrainReserveFilling
        expr: >-
          numadrain_reserve_used_bytes - numadrain_history_bytes
          > 0.8 * (numadrain_reserve_size_bytes - numadrain_history_bytes)
        labels: {severity: warning}
        annotations:
          summary: "The reserve of node {{ $labels.node }} on {{ $labels.instance }} is nearly full"
      - alert: NumadrainRefusals
        expr: >-
          increase(numadrain_refusals_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a channel or a sender"
      - alert: NumadrainArchiveFailing
        expr: >-
          increase(numadrain_archive_failures_total[15m]) > 0 and numadrain_archive_waiting > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot upload to its archive"
      - alert: NumadrainCertificateExpiring
        expr: >-
          numadrain_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }}, or its authority, ends within 14 days"
  - name: numadrain-senders
    rules:
      - alert: NumadrainCollectorDown
        expr: >-
          numadrain_collector_down == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver to {{ $labels.collector }}"
      - alert: NumadrainSpoolFilling
        expr: >-
          sum without (node, link) (numadrain_link_spool_bytes) > 0.5 * numadrain_spool_limit_bytes
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.instance }} is over half full"
  - name: numadrain-collectors
    rules:
      - alert: NumadrainHostSilent
        expr: >-
          time() - max by (host) (numadrain_host_last_seen_timestamp_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "No collector has heard from {{ $labels.host }} for 5 minutes"
      - alert: NumadrainHostLosesEvents
        expr: >-
          sum by (host) (increase(numadrain_host_lost_events_total[5m])
          + increase(numadrain_host_lost_packets_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} has lost events"
      - alert: NumadrainHostWaiting
        expr: >-
          numadrain_host_waiting == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no room for {{ $labels.host }}"
      - alert: NumadrainHostSpoolFilling
        expr: >-
          numadrain_host_spool_bytes > 0.5 * numadrain_host_spool_limit_bytes
          and numadrain_host_connected == 1
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.host }} is over half full"
      - alert: NumadrainHostCertificateExpiring
        expr: >-
          max by (host) (numadrain_host_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.host }} ends within 14 days"
      - alert: NumadrainCollectorDiskFilling
        expr: >-
          numadrain_disk_free_bytes < 0.1 * numadrain_disk_size_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.disk }} on {{ $labels.instance }} is over 90% full"
      - alert: NumadrainHostsUnlabelled
        expr: >-
          numadrain_hosts_unlabelled > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more hosts than these alerts can see"
