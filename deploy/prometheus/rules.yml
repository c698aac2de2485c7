# The one copy of the rules: Compose mounts it, and kubernetes/prometheus-rule.sh wraps it.
# Drift is decided by streameval. Every other threshold is in this file.
groups:
  # Gauges cannot be averaged across replicas: 9/10 and 500/1000 pool to 0.504, not to 0.70.
  - name: streameval-pooling
    rules:
      - record: model_class:streameval_true_positives:rate1h
        expr: sum by (cluster, namespace, job, model, class) (rate(streameval_true_positives_total[1h]))
      - record: model_class:streameval_false_positives:rate1h
        expr: sum by (cluster, namespace, job, model, class) (rate(streameval_false_positives_total[1h]))
      - record: model_class:streameval_false_negatives:rate1h
        expr: sum by (cluster, namespace, job, model, class) (rate(streameval_false_negatives_total[1h]))

      # "> 0" leaves no series, rather than NaN, for a class or model with no outcomes in the hour.
      - record: model_class:streameval_f1:ratio_rate1h
        expr: |
          2 * model_class:streameval_true_positives:rate1h
          / (
            2 * model_class:streameval_true_positives:rate1h
            + model_class:streameval_false_positives:rate1h
            + model_class:streameval_false_negatives:rate1h > 0
          )
      - record: model:streameval_f1_macro:ratio_rate1h
        expr: avg without (class) (model_class:streameval_f1:ratio_rate1h)
      # This is micro F1 too. A multi-label model's counters are of tags, and give no accuracy.
      - record: model:streameval_accuracy:ratio_rate1h
        expr: |
          sum without (class) (model_class:streameval_true_positives:rate1h)
          / (
            sum without (class) (
              model_class:streameval_true_positives:rate1h
              + model_class:streameval_false_negatives:rate1h
            ) > 0
          )
          unless on (cluster, namespace, job, model) streameval_tags

  - name: streameval-quality
    rules:
      # Only this floor suits every model: below it, the scores are worse than chance.
      # Give yours with --floor, or as further streameval:floor rules, with a model label or without.
      - record: streameval:floor
        expr: vector(0.5)
        labels:
          metric: roc_auc

      # One alert however many metrics fell. last_over_time carries it through a restart.
      # A further fall changes the label "alert", so Alertmanager sends it again.
      # The cause is only in the description, so a new wording is the same alert.
      - alert: StreamevalQualityDrift
        expr: |
          count_values without () ("alert", last_over_time(streameval_drift_alert[10m]))
          and ignoring (alert) max without (metric) (last_over_time(streameval_drift_active[10m])) == 1
          or ignoring (alert) max without (metric) (last_over_time(streameval_drift_active[10m])) == 1
        labels:
          severity: critical
        annotations:
          summary: A model is doing worse than its baseline.
          description: >-
            Model {{ $labels.model }} is below its baseline by more than the tolerance in:
            {{- range printf "last_over_time(streameval_drift_active{job=%q, instance=%q, model=%q}[10m]) == 1"
            $labels.job $labels.instance $labels.model | query | sortByLabel "metric" }} {{ .Labels.metric }}{{ end }}.
            {{- range printf "streameval_alert_cause{job=%q, instance=%q, model=%q, kind='quality', field=''}"
            $labels.job $labels.instance $labels.model | query }} {{ .Labels.cause }}{{ end }}
            The page of {{ $labels.instance }} explains the drop.
          runbook_url: docs/runbooks.md#streamevalqualitydrift

      - alert: StreamevalSliceDrift
        expr: |
          count_values without () ("alert", last_over_time(streameval_slice_drift_alert[10m]))
          and ignoring (alert) max without (metric) (last_over_time(streameval_slice_drift_active[10m])) == 1
          or ignoring (alert) max without (metric) (last_over_time(streameval_slice_drift_active[10m])) == 1
        labels:
          severity: warning
        annotations:
          summary: One slice of a model is doing worse than its baseline.
          description: >-
            Model {{ $labels.model }} is below its baseline where
            {{ $labels.field }} is {{ $labels.value }}.
            {{- range printf "streameval_alert_cause{job=%q, instance=%q, model=%q, kind='quality', field=%q, value=%q}"
            $labels.job $labels.instance $labels.model $labels.field $labels.value | query }} {{ .Labels.cause }}{{ end }}
          runbook_url: docs/runbooks.md#streamevalslicedrift

      - alert: StreamevalPredictionDrift
        expr: max without (metric) (last_over_time(streameval_prediction_drift_active[10m])) == 1
        labels:
          severity: warning
        annotations:
          summary: A model's predictions have shifted.
          description: >-
            The predicted classes or scores of model {{ $labels.model }} differ from its baseline's.
            {{- range printf "streameval_alert_cause{job=%q, instance=%q, model=%q, kind='prediction', field=''}"
            $labels.job $labels.instance $labels.model | query }} {{ .Labels.cause }}{{ end }}
            Only labels can tell whether its quality fell.
          runbook_url: docs/runbooks.md#streamevalpredictiondrift

      - alert: StreamevalFloorBreached
        expr: last_over_time(streameval_floor_breached[10m]) == 1
        labels:
          severity: critical
        annotations:
          summary: A model is under its service level.
          description: >-
            The {{ $labels.metric }} of model {{ $labels.model }} is surely under its --floor.
            {{- range printf "streameval_alert_cause{job=%q, instance=%q, model=%q, kind='floor', field=''}"
            $labels.job $labels.instance $labels.model | query }} {{ .Labels.cause }}{{ end }}
            The page of {{ $labels.instance }} has the figures.
          runbook_url: docs/runbooks.md#streamevalfloorbreached

      # The whole 95% interval must be under the floor, so a few unlucky outcomes page no one.
      - alert: StreamevalBelowFloor
        expr: |
          min without (window) (
            streameval_interval_upper < on (model, metric) group_left () streameval:floor{model!=""}
            or
            streameval_interval_upper < on (metric) group_left () streameval:floor{model=""}
          )
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: A metric is below its fixed floor.
          description: >-
            The {{ $labels.metric }} of model {{ $labels.model }} is at most
            {{ printf "%.3f" $value }}, which is below its floor.
          runbook_url: docs/runbooks.md#streamevalbelowfloor

  - name: streameval-pipeline
    rules:
      # A model that has been silent for a week is taken to be retired.
      - alert: StreamevalPredictionsStopped
        expr: |
          increase(streameval_predictions_total[1h]) == 0
          and streameval_predictions_total offset 1h > 0
          unless time() - streameval_last_prediction_timestamp_seconds > 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: A model's predictions have stopped arriving.
          description: No prediction of model {{ $labels.model }} has been read for an hour.
          runbook_url: docs/runbooks.md#streamevalpredictionsstopped

      # 26h lets a daily label job run late. Assumed labels keep outcomes rising, so a join is
      # judged by its real labels; it may also never have had one.
      - alert: StreamevalLabelsStopped
        expr: |
          (
            increase(streameval_outcomes_total[26h]) == 0
            and streameval_outcomes_total offset 26h > 0
            or
            increase(streameval_labelled_predictions_total[26h]) == 0
            and (
              streameval_labelled_predictions_total offset 26h > 0
              or streameval_expired_predictions_total offset 26h > 0
              or streameval_assumed_labels_total offset 26h > 0
            )
          )
          and increase(streameval_predictions_total[26h]) > 0
        labels:
          severity: warning
        annotations:
          summary: A model's labels have stopped arriving.
          description: >-
            Model {{ $labels.model }} has made predictions but has had no label for 26 hours,
            so its quality is unknown.
          runbook_url: docs/runbooks.md#streamevallabelsstopped

      - alert: StreamevalLabelsNotMatching
        expr: |
          delta(streameval_unmatched_labels[1h]) + increase(streameval_expired_labels_total[1h])
          > 9 * increase(streameval_matched_labels_total[1h]) + 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Labels arrive but do not match any prediction.
          description: >-
            On {{ $labels.instance }}, over 90% of the last hour's labels found no prediction
            with their id.
          runbook_url: docs/runbooks.md#streamevallabelsnotmatching

      - alert: StreamevalManyRejects
        expr: |
          rate(streameval_source_rejects_total[15m])
          / sum without (role) (rate(streameval_source_records_total[15m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many records are being rejected.
          description: >-
            {{ $value | humanizePercentage }} of the records from {{ $labels.source }}
            cannot be used.
          runbook_url: docs/runbooks.md#streamevalmanyrejects

      # A backlog that is shrinking needs no one.
      - alert: StreamevalFallingBehind
        expr: |
          streameval_source_behind_bytes > 100e6 and delta(streameval_source_behind_bytes[15m]) >= 0
          or
          streameval_source_behind_messages > 100e3 and delta(streameval_source_behind_messages[15m]) >= 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A source is written faster than it is read.
          description: The unread backlog of {{ $labels.source }} is large and is not shrinking.
          runbook_url: docs/runbooks.md#streamevalfallingbehind

      - alert: StreamevalSourceProblem
        expr: streameval_source_problem == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A source cannot be read or evaluated.
          description: >-
            Nothing usable is coming from {{ $labels.source }}.
            The page of {{ $labels.instance }} says why.
          runbook_url: docs/runbooks.md#streamevalsourceproblem

      # The counter first appears above 0, and often rises while the monitor is down or moves to
      # another host, so it is compared with its last value on any instance.
      - alert: StreamevalDataLost
        expr: |
          streameval_losses_total
          > ignoring (instance, pod) group_left ()
          max without (instance, pod) (last_over_time(streameval_losses_total[7d] offset 1h))
          or increase(streameval_losses_total[1h]) > 0
          or streameval_losses_total
          unless ignoring (instance, pod) last_over_time(streameval_losses_total[7d] offset 1h)
        labels:
          severity: warning
        annotations:
          summary: Records went before they could be read or stored.
          description: >-
            {{ $labels.instance }} lost data from {{ $labels.source }} ({{ $labels.reason }}),
            so its figures lack those records.
          runbook_url: docs/runbooks.md#streamevaldatalost

      # The other reasons ask the sender to retry.
      - alert: StreamevalPushesRefused
        expr: increase(streameval_refused_requests_total{reason!~"overloaded|slow_body"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Pushes are being refused.
          description: >-
            {{ $labels.instance }} refused pushes of {{ $labels.role }} ({{ $labels.reason }}).
            Its figures lack those records unless the sender retries.
          runbook_url: docs/runbooks.md#streamevalpushesrefused

      # A limit's counter first appears above 0, which increase() alone would miss.
      - alert: StreamevalLimitHit
        expr: |
          increase(streameval_limit_hits_total[1h]) > 0
          or (
            streameval_limit_hits_total > 0 unless last_over_time(streameval_limit_hits_total[1h] offset 1h)
          ) and ignoring (limit) streameval_read_records_total offset 1h
          or label_replace(
            sum without (source) (increase(streameval_rejected_records_total{reason=~"too_many_.+"}[1h])) > 0,
            "limit", "$1", "reason", "too_many_(.+)"
          )
          or label_replace(increase(streameval_join_evicted_rows_total[1h]) > 0, "limit", "disk_budget", "", "")
          or label_replace(sum without (model, detail) (streameval_dropped_series), "limit", "series", "", "")
        labels:
          severity: warning
        annotations:
          summary: A limit was reached.
          description: "{{ $labels.instance }} has reached its {{ $labels.limit }} limit."
          runbook_url: docs/runbooks.md#streamevallimithit

      # Any target that has exported streameval's series counts, whatever its job is called.
      - alert: StreamevalDown
        expr: |
          up{job=~".*streameval.*"} == 0
          or up == 0 and on (job, instance) last_over_time(streameval_build_info[1d])
          or group by (job) (last_over_time(streameval_build_info[1d])) unless on (job) up
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The monitor is down.
          description: >-
            Prometheus cannot scrape {{ or $labels.instance "any target" }} of job {{ $labels.job }},
            so no model there is being watched.
          runbook_url: docs/runbooks.md#streamevaldown
