# Example rules. Every web server on one store gives the same figures, so each rule takes `max by`: it then fires once,
# however many of them are scraped.
groups:
  - name: tidemark
    rules:
      - alert: TidemarkDown
        expr: absent(up{job="tidemark"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No Tidemark answers, so slots may be keeping WAL unseen.

      - alert: TidemarkSourceFailed
        expr: max by (source) (tidemark_source_status{status="failed"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has failed, and waits for somebody to act."

      - alert: TidemarkSourceStalled
        expr: max by (source) (tidemark_source_status{status="stalled"}) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is stalled."

      - alert: TidemarkTableHeld
        expr: count by (source) (max by (source, table) (tidemark_table_status{status=~"held|failed"}))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Tables of {{ $labels.source }} that take no changes: {{ $value }}."

      - alert: TidemarkLag
        expr: |
          max by (source) (tidemark_lag_seconds and tidemark_snapshot_committed == 1) > 300
          and on (source) tidemark_source_status{status="running"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is {{ $value | humanizeDuration }} behind."

      - alert: TidemarkStandbyLag
        expr: max by (source) (tidemark_replica_lag_seconds) > 300
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The standby of {{ $labels.source }} is {{ $value | humanizeDuration }} behind its primary."

      - alert: TidemarkRetainedWal
        expr: max by (source) (tidemark_retained_wal_bytes) > 4 * 1024 ^ 3
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The slot of {{ $labels.source }} keeps {{ $value | humanize1024 }}B of WAL."

      - alert: TidemarkSlotAboutToBeLost
        expr: max by (source) (tidemark_retained_wal_bytes / tidemark_retained_wal_limit_bytes) > 0.8
        labels:
          severity: critical
        annotations:
          summary: "The slot of {{ $labels.source }} is at {{ $value | humanizePercentage }} of max_slot_wal_keep_size."

      - alert: TidemarkVerifyDifference
        expr: count by (source) (max by (source, table) (tidemark_verify_equal) == 0)
        labels:
          severity: critical
        annotations:
          summary: "Tables of {{ $labels.source }} that verify found to differ: {{ $value }}."

      - alert: TidemarkOffsetWentBack
        expr: max by (source) (increase(tidemark_source_offset_regressions_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: "An offset of {{ $labels.source }} went back. This is a bug in Tidemark: verify the source."

      - alert: TidemarkWebhookFailing
        expr: |
          max by (webhook) (min_over_time(tidemark_webhook_messages_queued[10m])) > 0
          or max by (webhook) (increase(tidemark_webhook_messages_abandoned_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Tidemark's alerts do not reach the webhook {{ $labels.webhook }}."
