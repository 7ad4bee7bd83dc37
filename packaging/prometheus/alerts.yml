# Each `runbook` names the section of Tidemark's docs that gives the causes and the cures.
# An instance that stands by is never ready and delivers nothing, so the rules pass over it. It does
# watch the slot, so the rules about WAL take the worst that any instance reports.
groups:
  - name: tidemark
    rules:
      - alert: TidemarkNoActiveInstance
        expr: |
          max by (job, pipeline) (max_over_time(tidemark_build_info[1d]))
          unless on (job, pipeline) tidemark_phase{phase=~"loading|streaming|retrying"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of pipeline {{ $labels.pipeline }} is active
          runbook: docs/reference/operations.md#tidemarknoactiveinstance

      - alert: TidemarkInstanceDown
        expr: up{job="tidemark"} == 0 or absent(up{job="tidemark"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any instance" }}
          runbook: docs/reference/operations.md#tidemarkinstancedown

      - alert: TidemarkNotReady
        expr: |
          tidemark_ready == 0
          unless on (job, instance) tidemark_phase{phase=~"standing_by|loading"} == 1
          unless on (job, instance) tidemark_load_rows
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} is not ready
          runbook: docs/reference/operations.md#tidemarknotready

      - alert: TidemarkSourceDown
        expr: |
          tidemark_source_up == 0
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The source of pipeline {{ $labels.pipeline }} does not answer
          runbook: docs/reference/operations.md#tidemarksourcedown

      - alert: TidemarkSinkStuck
        expr: |
          tidemark_sink_stuck == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} of pipeline {{ $labels.pipeline }} is stuck
          runbook: docs/reference/operations.md#tidemarksinkstuck

      - alert: TidemarkRetrying
        expr: |
          (rate(tidemark_sink_retries_total[5m]) > 0 or rate(tidemark_source_retries_total[5m]) > 0)
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Pipeline {{ $labels.pipeline }} keeps retrying
            {{ with $labels.sink }}sink {{ . }}{{ else }}its source{{ end }}
          runbook: docs/reference/operations.md#tidemarkretrying

      # The pipeline's lag is absent while any sink's is unknown, and then the others' still count.
      - alert: TidemarkLagHigh
        expr: |
          (tidemark_lag_seconds or max without (sink) (tidemark_sink_lag_seconds)) > 300
          unless on (job, instance) tidemark_phase{phase=~"standing_by|loading"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind
          runbook: docs/reference/operations.md#tidemarklaghigh

      - alert: TidemarkLoadStalled
        expr: tidemark_load_rows and changes(tidemark_load_rows[5m]) == 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: A load or backfill of pipeline {{ $labels.pipeline }} reads no rows
          runbook: docs/reference/operations.md#tidemarkloadstalled

      - alert: TidemarkWalNearBudget
        expr: max by (job, pipeline) (tidemark_retained_wal_bytes / tidemark_wal_budget_bytes) > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            The slot of pipeline {{ $labels.pipeline }} keeps {{ $value | humanizePercentage }} of
            the WAL that it may
          runbook: docs/reference/operations.md#tidemarkwalnearbudget

      - alert: TidemarkWalUnbounded
        expr: |
          max by (job, pipeline) (tidemark_retained_wal_bytes unless tidemark_wal_budget_bytes)
          > 10 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The slot of pipeline {{ $labels.pipeline }} keeps {{ $value | humanize1024 }}B of WAL,
            with no limit
          runbook: docs/reference/operations.md#tidemarkwalunbounded

      - alert: TidemarkSlotAtRisk
        expr: |
          count by (job, pipeline) (
            tidemark_wal_status{status="unreserved"} == 1 or tidemark_safe_wal_size_bytes <= 0
          )
        labels: {severity: critical}
        annotations:
          summary: The next checkpoint may invalidate the slot of pipeline {{ $labels.pipeline }}
          runbook: docs/reference/operations.md#tidemarkslotatrisk

      - alert: TidemarkLogExpiring
        expr: min by (job, pipeline) (tidemark_log_margin_seconds) < 6 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The source may remove log that pipeline {{ $labels.pipeline }} needs in
            {{ $value | humanizeDuration }}
          runbook: docs/reference/operations.md#tidemarklogexpiring

      - alert: TidemarkSlotLost
        expr: |
          count by (job, pipeline) (
            tidemark_wal_status{status="lost"} == 1 or tidemark_slot_dropped == 1
          )
        labels: {severity: critical}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has lost its slot, and must load again
          runbook: docs/reference/operations.md#tidemarkslotlost

      # Here and in the next, the second half is for a counter that was above 0 when first scraped.
      - alert: TidemarkDeadLetters
        expr: |
          increase(tidemark_dead_letters_total[15m]) > 0
          or (tidemark_dead_letters_total > 0 unless tidemark_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} of pipeline {{ $labels.pipeline }} has refused rows
          runbook: docs/reference/operations.md#tidemarkdeadletters

      - alert: TidemarkDrift
        expr: |
          increase(tidemark_drift_total[15m]) > 0
          or (tidemark_drift_total > 0 unless tidemark_drift_total offset 15m)
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.schema }}.{{ $labels.table }} changed outside the stream"
          runbook: docs/reference/operations.md#tidemarkdrift

      - alert: TidemarkCopyWrong
        expr: |
          tidemark_copy_wrong == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} has a wrong copy of {{ $labels.schema }}.{{ $labels.table }}
          runbook: docs/reference/operations.md#tidemarkcopywrong

      - alert: TidemarkSinkParked
        expr: |
          tidemark_sink_state{state="parked"} == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} of pipeline {{ $labels.pipeline }} is parked
          runbook: docs/reference/operations.md#tidemarksinkparked

      - alert: TidemarkSinkPaused
        expr: |
          tidemark_sink_state{state="paused"} == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} of pipeline {{ $labels.pipeline }} is still paused
          runbook: docs/reference/operations.md#tidemarksinkpaused

      - alert: TidemarkSinkLetGo
        expr: |
          tidemark_sink_let_go == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} of pipeline {{ $labels.pipeline }} has missed changes
          runbook: docs/reference/operations.md#tidemarksinkletgo

      - alert: TidemarkJournalFull
        expr: |
          tidemark_journal_full == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The journal of pipeline {{ $labels.pipeline }} is full
          runbook: docs/reference/operations.md#tidemarkjournalfull

      - alert: TidemarkWalOverBudget
        expr: |
          tidemark_wal_unbounded == 1
          unless on (job, instance) tidemark_phase{phase="standing_by"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A log of pipeline {{ $labels.pipeline }} holds the slot beyond its budget
          runbook: docs/reference/operations.md#tidemarkwaloverbudget
