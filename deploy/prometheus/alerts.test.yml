# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a healthy source and a paused one fire nothing
    interval: 1m
    input_series:
      - { series: 'up{job="tidemark"}', values: 1x20 }
      - { series: 'tidemark_source_status{source="shop",status="running"}', values: 1x20 }
      - { series: 'tidemark_source_status{source="shop",status="failed"}', values: 0x20 }
      - { series: 'tidemark_source_status{source="shop",status="stalled"}', values: 0x20 }
      - { series: 'tidemark_table_status{source="shop",table="a",status="streaming"}', values: 1x20 }
      - { series: 'tidemark_lag_seconds{source="shop",table="copying"}', values: 900x20 }
      - { series: 'tidemark_snapshot_committed{source="shop",table="copying"}', values: 0x20 }
      - { series: 'tidemark_retained_wal_bytes{source="shop"}', values: 100x20 }
      - { series: 'tidemark_retained_wal_limit_bytes{source="shop"}', values: 1000x20 }
      - { series: 'tidemark_verify_equal{source="shop",table="a"}', values: 1x20 }
      - { series: 'tidemark_source_offset_regressions_total{source="shop"}', values: 0x20 }
      - { series: 'tidemark_webhook_messages_queued{webhook="ops"}', values: 0x14 1x5 }
      - { series: 'tidemark_source_status{source="old",status="running"}', values: 0x20 }
      - { series: 'tidemark_lag_seconds{source="old",table="a"}', values: 900x20 }
      - { series: 'tidemark_snapshot_committed{source="old",table="a"}', values: 1x20 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 15m
        exp_samples: []

  - name: every rule fires, and once though two servers are scraped
    interval: 1m
    input_series:
      - { series: 'up{job="tidemark"}', values: 0x20 }
      - { series: 'tidemark_source_status{source="a",status="failed",instance="1"}', values: 1x20 }
      - { series: 'tidemark_source_status{source="a",status="failed",instance="2"}', values: 1x20 }
      - { series: 'tidemark_source_status{source="b",status="stalled"}', values: 1x20 }
      - { series: 'tidemark_source_status{source="c",status="running"}', values: 1x20 }
      - { series: 'tidemark_table_status{source="c",table="t",status="held"}', values: 1x20 }
      - { series: 'tidemark_lag_seconds{source="c",table="t"}', values: 900x20 }
      - { series: 'tidemark_snapshot_committed{source="c",table="t"}', values: 1x20 }
      - { series: 'tidemark_replica_lag_seconds{source="c"}', values: 900x20 }
      - { series: 'tidemark_retained_wal_bytes{source="a"}', values: 9000000000x20 }
      - { series: 'tidemark_retained_wal_limit_bytes{source="a"}', values: 10000000000x20 }
      - { series: 'tidemark_verify_equal{source="c",table="t"}', values: 0x20 }
      - { series: 'tidemark_source_offset_regressions_total{source="c"}', values: 0x9 1x10 }
      - { series: 'tidemark_webhook_messages_queued{webhook="ops"}', values: 3x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="TidemarkDown"}', value: 1 }
          - { labels: '{alertname="TidemarkSourceFailed"}', value: 1 }
          - { labels: '{alertname="TidemarkSourceStalled"}', value: 1 }
          - { labels: '{alertname="TidemarkTableHeld"}', value: 1 }
          - { labels: '{alertname="TidemarkLag"}', value: 1 }
          - { labels: '{alertname="TidemarkStandbyLag"}', value: 1 }
          - { labels: '{alertname="TidemarkRetainedWal"}', value: 1 }
          - { labels: '{alertname="TidemarkSlotAboutToBeLost"}', value: 1 }
          - { labels: '{alertname="TidemarkVerifyDifference"}', value: 1 }
          - { labels: '{alertname="TidemarkOffsetWentBack"}', value: 1 }
          - { labels: '{alertname="TidemarkWebhookFailing"}', value: 1 }
