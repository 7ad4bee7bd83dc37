# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy pair is quiet, whatever the one that stands by last saw
    interval: 1m
    input_series:
      - series: up{job="tidemark", instance="a"}
        values: 1x40
      - series: tidemark_build_info{job="tidemark", instance="a", pipeline="shop"}
        values: 1x40
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="streaming"}
        values: 1x40
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="standing_by"}
        values: 0x40
      - series: tidemark_ready{job="tidemark", instance="a", pipeline="shop"}
        values: 1x40
      - series: tidemark_source_up{job="tidemark", instance="a", pipeline="shop"}
        values: 1x40
      - series: tidemark_lag_seconds{job="tidemark", instance="a", pipeline="shop"}
        values: 0.1x40
      - series: tidemark_retained_wal_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 1000x40
      - series: tidemark_wal_budget_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 100000x40
      - series: tidemark_safe_wal_size_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 99000x40
      - series: tidemark_slot_dropped{job="tidemark", instance="a", pipeline="shop"}
        values: 0x40
      - series: tidemark_wal_status{job="tidemark", instance="a", pipeline="shop", status="reserved"}
        values: 1x40
      - series: tidemark_wal_status{job="tidemark", instance="a", pipeline="shop", status="unreserved"}
        values: 0x40
      - series: tidemark_wal_status{job="tidemark", instance="a", pipeline="shop", status="lost"}
        values: 0x40
      - series: tidemark_sink_stuck{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0x40
      - series: tidemark_sink_retries_total{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0x9 1x30
      - series: tidemark_dead_letters_total{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0x40
      - series: tidemark_drift_total{job="tidemark", instance="a", pipeline="shop", schema="public", table="t"}
        values: 0x40
      - series: tidemark_copy_wrong{job="tidemark", instance="a", pipeline="shop", sink="out", schema="public", table="t"}
        values: 0x40
      - series: up{job="tidemark", instance="b"}
        values: 1x40
      - series: tidemark_build_info{job="tidemark", instance="b", pipeline="shop"}
        values: 1x40
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="streaming"}
        values: 0x40
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="standing_by"}
        values: 1x40
      - series: tidemark_ready{job="tidemark", instance="b", pipeline="shop"}
        values: 0x40
      - series: tidemark_source_up{job="tidemark", instance="b", pipeline="shop"}
        values: 0x40
      - series: tidemark_lag_seconds{job="tidemark", instance="b", pipeline="shop"}
        values: 900x40
      - series: tidemark_source_retries_total{job="tidemark", instance="b", pipeline="shop"}
        values: 0+1x40
      - series: tidemark_sink_stuck{job="tidemark", instance="b", pipeline="shop", sink="out"}
        values: 1x40
      - series: tidemark_copy_wrong{job="tidemark", instance="b", pipeline="shop", sink="out", schema="public", table="t"}
        values: 1x40
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m}

  - name: a takeover is quiet
    interval: 1m
    input_series:
      - series: up{job="tidemark", instance="a"}
        values: 1x40
      - series: tidemark_build_info{job="tidemark", instance="a", pipeline="shop"}
        values: 1x40
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="streaming"}
        values: 1x9 0x30
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="standing_by"}
        values: 0x9 1x30
      - series: tidemark_ready{job="tidemark", instance="a", pipeline="shop"}
        values: 1x9 0x30
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="streaming"}
        values: 0x10 1x29
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="standing_by"}
        values: 1x10 0x29
      - series: tidemark_ready{job="tidemark", instance="b", pipeline="shop"}
        values: 0x10 1x29
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m}

  - name: a long load is quiet
    interval: 1m
    input_series:
      - series: up{job="tidemark", instance="a"}
        values: 1x40
      - series: tidemark_build_info{job="tidemark", instance="a", pipeline="shop"}
        values: 1x40
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="loading"}
        values: 1x40
      - series: tidemark_ready{job="tidemark", instance="a", pipeline="shop"}
        values: 0x40
      - series: tidemark_lag_seconds{job="tidemark", instance="a", pipeline="shop"}
        values: 0+60x40
      - series: tidemark_load_rows{job="tidemark", instance="a", pipeline="shop"}
        values: 0+1000x40
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m}

  - name: only a standby is left
    interval: 1m
    input_series:
      - series: tidemark_build_info{job="tidemark", instance="b", pipeline="shop"}
        values: 1x20
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="streaming"}
        values: 0x20
      - series: tidemark_phase{job="tidemark", instance="b", pipeline="shop", phase="standing_by"}
        values: 1x20
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="streaming"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: TidemarkNoActiveInstance, eval_time: 11m}
      - alertname: TidemarkNoActiveInstance
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: No instance of pipeline shop is active
              runbook: docs/reference/operations.md#tidemarknoactiveinstance

  - name: the only instance dies
    interval: 1m
    input_series:
      - series: up{job="tidemark", instance="a"}
        values: 1x9 0x10
      - series: tidemark_build_info{job="tidemark", instance="a", pipeline="shop"}
        values: 1x9 stale
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="streaming"}
        values: 1x9 stale
    alert_rule_test:
      - alertname: TidemarkNoActiveInstance
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: No instance of pipeline shop is active
              runbook: docs/reference/operations.md#tidemarknoactiveinstance
      - alertname: TidemarkInstanceDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape a
              runbook: docs/reference/operations.md#tidemarkinstancedown

  - name: no target is left
    interval: 1m
    input_series:
      - series: up{job="tidemark", instance="a"}
        values: 1x9 stale
    alert_rule_test:
      - alertname: TidemarkInstanceDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark}
            exp_annotations:
              summary: Prometheus cannot scrape any instance
              runbook: docs/reference/operations.md#tidemarkinstancedown

  - name: the source is down
    interval: 1m
    input_series:
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="retrying"}
        values: 1x20
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="standing_by"}
        values: 0x20
      - series: tidemark_build_info{job="tidemark", instance="a", pipeline="shop"}
        values: 1x20
      - series: tidemark_ready{job="tidemark", instance="a", pipeline="shop"}
        values: 0x20
      - series: tidemark_source_up{job="tidemark", instance="a", pipeline="shop"}
        values: 0x20
      - series: tidemark_source_retries_total{job="tidemark", instance="a", pipeline="shop"}
        values: 0+2x20
    alert_rule_test:
      - {alertname: TidemarkNoActiveInstance, eval_time: 20m}
      - alertname: TidemarkSourceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: The source of pipeline shop does not answer
              runbook: docs/reference/operations.md#tidemarksourcedown
      - alertname: TidemarkNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: Pipeline shop is not ready
              runbook: docs/reference/operations.md#tidemarknotready
      - alertname: TidemarkRetrying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: Pipeline shop keeps retrying its source
              runbook: docs/reference/operations.md#tidemarkretrying

  - name: a sink is down
    interval: 1m
    input_series:
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="streaming"}
        values: 1x20
      - series: tidemark_phase{job="tidemark", instance="a", pipeline="shop", phase="standing_by"}
        values: 0x20
      - series: tidemark_sink_stuck{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0 1x19
      - series: tidemark_sink_retries_total{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0+2x20
      - series: tidemark_lag_seconds{job="tidemark", instance="a", pipeline="shop"}
        values: 0+60x20
    alert_rule_test:
      - alertname: TidemarkSinkStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop, instance: a, sink: out}
            exp_annotations:
              summary: Sink out of pipeline shop is stuck
              runbook: docs/reference/operations.md#tidemarksinkstuck
      - alertname: TidemarkRetrying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out}
            exp_annotations:
              summary: Pipeline shop keeps retrying sink out
              runbook: docs/reference/operations.md#tidemarkretrying
      - alertname: TidemarkLagHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: Pipeline shop is 20m 0s behind
              runbook: docs/reference/operations.md#tidemarklaghigh

  - name: one sink is far behind while another's lag is unknown
    interval: 1m
    input_series:
      - series: tidemark_sink_lag_seconds{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0+60x20
    alert_rule_test:
      - alertname: TidemarkLagHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: Pipeline shop is 20m 0s behind
              runbook: docs/reference/operations.md#tidemarklaghigh

  - name: a load stands still
    interval: 1m
    input_series:
      - series: tidemark_load_rows{job="tidemark", instance="a", pipeline="shop"}
        values: 0+10x5 50x35
    alert_rule_test:
      - {alertname: TidemarkLoadStalled, eval_time: 30m}
      - alertname: TidemarkLoadStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: A load or backfill of pipeline shop reads no rows
              runbook: docs/reference/operations.md#tidemarkloadstalled

  - name: WAL grows until the slot is lost, and a pair reports it once
    interval: 1m
    input_series:
      - series: tidemark_retained_wal_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 0+10x12
      - series: tidemark_wal_budget_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 100x12
      - series: tidemark_retained_wal_bytes{job="tidemark", instance="b", pipeline="shop"}
        values: 0+10x12
      - series: tidemark_wal_budget_bytes{job="tidemark", instance="b", pipeline="shop"}
        values: 100x12
      - series: tidemark_safe_wal_size_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 100-10x11 stale
      - series: tidemark_wal_status{job="tidemark", instance="a", pipeline="shop", status="unreserved"}
        values: 0x10 1 0
      - series: tidemark_wal_status{job="tidemark", instance="a", pipeline="shop", status="lost"}
        values: 0x11 1
    alert_rule_test:
      - {alertname: TidemarkWalNearBudget, eval_time: 9m}
      - alertname: TidemarkWalNearBudget
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: The slot of pipeline shop keeps 100% of the WAL that it may
              runbook: docs/reference/operations.md#tidemarkwalnearbudget
      - {alertname: TidemarkSlotAtRisk, eval_time: 9m}
      - alertname: TidemarkSlotAtRisk
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: The next checkpoint may invalidate the slot of pipeline shop
              runbook: docs/reference/operations.md#tidemarkslotatrisk
      - {alertname: TidemarkSlotLost, eval_time: 11m}
      - alertname: TidemarkSlotLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: Pipeline shop has lost its slot, and must load again
              runbook: docs/reference/operations.md#tidemarkslotlost

  - name: the slot is dropped over wal_budget
    interval: 1m
    input_series:
      - series: tidemark_slot_dropped{job="tidemark", instance="a", pipeline="shop"}
        values: 0 1
    alert_rule_test:
      - alertname: TidemarkSlotLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: Pipeline shop has lost its slot, and must load again
              runbook: docs/reference/operations.md#tidemarkslotlost

  - name: much WAL is kept until a budget is set
    interval: 1m
    input_series:
      - series: tidemark_retained_wal_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: 21474836480x10
      - series: tidemark_wal_budget_bytes{job="tidemark", instance="a", pipeline="shop"}
        values: _x7 107374182400x3
    alert_rule_test:
      - alertname: TidemarkWalUnbounded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: The slot of pipeline shop keeps 20GiB of WAL, with no limit
              runbook: docs/reference/operations.md#tidemarkwalunbounded
      - {alertname: TidemarkWalUnbounded, eval_time: 10m}

  - name: rows are refused before the first scrape, and again later
    interval: 1m
    input_series:
      - series: tidemark_dead_letters_total{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 1x19 2x20
    alert_rule_test:
      - alertname: TidemarkDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out}
            exp_annotations:
              summary: Sink out of pipeline shop has refused rows
              runbook: docs/reference/operations.md#tidemarkdeadletters
      - {alertname: TidemarkDeadLetters, eval_time: 18m}
      - alertname: TidemarkDeadLetters
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out}
            exp_annotations:
              summary: Sink out of pipeline shop has refused rows
              runbook: docs/reference/operations.md#tidemarkdeadletters
      - {alertname: TidemarkDeadLetters, eval_time: 40m}

  - name: a table drifts and is not mended
    interval: 1m
    input_series:
      - series: tidemark_drift_total{job="tidemark", instance="a", pipeline="shop", schema="public", table="t"}
        values: 0x19 1x20
      - series: tidemark_copy_wrong{job="tidemark", instance="a", pipeline="shop", sink="out", schema="public", table="t"}
        values: 0x19 1x20
    alert_rule_test:
      - alertname: TidemarkDrift
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: info, job: tidemark, pipeline: shop, instance: a, schema: public, table: t}
            exp_annotations:
              summary: public.t changed outside the stream
              runbook: docs/reference/operations.md#tidemarkdrift
      - {alertname: TidemarkDrift, eval_time: 40m}
      - alertname: TidemarkCopyWrong
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out, schema: public, table: t}
            exp_annotations:
              summary: Sink out has a wrong copy of public.t
              runbook: docs/reference/operations.md#tidemarkcopywrong

  - name: lanes need a person, and the journal fills
    interval: 1m
    input_series:
      - series: tidemark_sink_state{job="tidemark", instance="a", pipeline="shop", sink="out", state="parked"}
        values: 0x9 1x70
      - series: tidemark_sink_state{job="tidemark", instance="a", pipeline="shop", sink="out", state="paused"}
        values: 0x9 1x70
      - series: tidemark_sink_let_go{job="tidemark", instance="a", pipeline="shop", sink="out"}
        values: 0x9 1x70
      - series: tidemark_journal_full{job="tidemark", instance="a", pipeline="shop"}
        values: 0x9 1x70
      - series: tidemark_wal_unbounded{job="tidemark", instance="a", pipeline="shop"}
        values: 0x9 1x70
    alert_rule_test:
      - {alertname: TidemarkSinkParked, eval_time: 10m}
      - alertname: TidemarkSinkParked
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop, instance: a, sink: out, state: parked}
            exp_annotations:
              summary: Sink out of pipeline shop is parked
              runbook: docs/reference/operations.md#tidemarksinkparked
      - {alertname: TidemarkSinkPaused, eval_time: 60m}
      - alertname: TidemarkSinkPaused
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out, state: paused}
            exp_annotations:
              summary: Sink out of pipeline shop is still paused
              runbook: docs/reference/operations.md#tidemarksinkpaused
      - {alertname: TidemarkSinkLetGo, eval_time: 10m}
      - alertname: TidemarkSinkLetGo
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a, sink: out}
            exp_annotations:
              summary: Sink out of pipeline shop has missed changes
              runbook: docs/reference/operations.md#tidemarksinkletgo
      - {alertname: TidemarkJournalFull, eval_time: 10m}
      - alertname: TidemarkJournalFull
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: The journal of pipeline shop is full
              runbook: docs/reference/operations.md#tidemarkjournalfull
      - {alertname: TidemarkWalOverBudget, eval_time: 10m}
      - alertname: TidemarkWalOverBudget
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop, instance: a}
            exp_annotations:
              summary: A log of pipeline shop holds the slot beyond its budget
              runbook: docs/reference/operations.md#tidemarkwaloverbudget

  - name: the binlog's margin runs out
    interval: 1m
    input_series:
      - series: tidemark_log_margin_seconds{job="tidemark", instance="a", pipeline="shop"}
        values: 86400x5 3600x10
    alert_rule_test:
      - {alertname: TidemarkLogExpiring, eval_time: 10m}
      - alertname: TidemarkLogExpiring
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, pipeline: shop}
            exp_annotations:
              summary: The source may remove log that pipeline shop needs in 1h 0m 0s
              runbook: docs/reference/operations.md#tidemarklogexpiring
