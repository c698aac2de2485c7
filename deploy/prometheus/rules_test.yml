# Run with: promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 5m
group_eval_order: [streameval-pooling, streameval-quality, streameval-pipeline]

tests:
  - name: replicas at 9/10 and 500/1000 pool by their counts, and idle classes do not count
    interval: 1m
    input_series:
      - {series: 'streameval_true_positives_total{job="j", instance="a", model="m", class="x"}', values: 0+9x90}
      - {series: 'streameval_false_positives_total{job="j", instance="a", model="m", class="x"}', values: 0x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="a", model="m", class="x"}', values: 0+1x90}
      - {series: 'streameval_true_positives_total{job="j", instance="a", model="m", class="y"}', values: 0x90}
      - {series: 'streameval_false_positives_total{job="j", instance="a", model="m", class="y"}', values: 0+1x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="a", model="m", class="y"}', values: 0x90}
      - {series: 'streameval_true_positives_total{job="j", instance="b", model="m", class="x"}', values: 0x90}
      - {series: 'streameval_false_positives_total{job="j", instance="b", model="m", class="x"}', values: 0+500x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="b", model="m", class="x"}', values: 0x90}
      - {series: 'streameval_true_positives_total{job="j", instance="b", model="m", class="y"}', values: 0+500x90}
      - {series: 'streameval_false_positives_total{job="j", instance="b", model="m", class="y"}', values: 0x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="b", model="m", class="y"}', values: 0+500x90}
      - {series: 'streameval_true_positives_total{job="j", instance="b", model="m", class="idle"}', values: 7x90}
      - {series: 'streameval_false_positives_total{job="j", instance="b", model="m", class="idle"}', values: 7x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="b", model="m", class="idle"}', values: 7x90}
      - {series: 'streameval_true_positives_total{job="j", instance="b", model="idle", class="x"}', values: 7x90}
      - {series: 'streameval_false_positives_total{job="j", instance="b", model="idle", class="x"}', values: 7x90}
      - {series: 'streameval_false_negatives_total{job="j", instance="b", model="idle", class="x"}', values: 7x90}
    promql_expr_test:
      - expr: round(1000 * model:streameval_accuracy:ratio_rate1h)
        eval_time: 80m
        exp_samples: [{labels: '{job="j", model="m"}', value: 504}]
      # The mean of 18/519 and 1000/1501.
      - expr: round(1000 * model:streameval_f1_macro:ratio_rate1h)
        eval_time: 80m
        exp_samples: [{labels: '{job="j", model="m"}', value: 350}]

  - name: a drop in two metrics is one alert, which outlasts a restart and then resolves
    interval: 5m
    input_series:
      - {series: 'streameval_drift_active{job="j", instance="a", model="m\"1", metric="accuracy"}', values: 0 1 stale 1 0}
      - {series: 'streameval_drift_active{job="j", instance="a", model="m\"1", metric="f1_macro"}', values: 0 1 stale 1 0}
      - {series: 'streameval_drift_active{job="j", instance="a", model="m\"1", metric="roc_auc"}', values: 0 0 stale 0 0}
    alert_rule_test:
      - {alertname: StreamevalQualityDrift, eval_time: 0m}
      - alertname: StreamevalQualityDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: a, model: m"1, severity: critical}
            exp_annotations:
              summary: A model is doing worse than its baseline.
              description: >-
                Model m"1 is below its baseline by more than the tolerance in: accuracy f1_macro.
                The page of a explains the drop.
              runbook_url: docs/runbooks.md#streamevalqualitydrift
      - {alertname: StreamevalQualityDrift, eval_time: 20m}

  - name: a notification tells the latest cause, and stays one alert as that changes
    interval: 5m
    input_series:
      - {series: 'streameval_drift_active{job="j", instance="a", model="m", metric="accuracy"}', values: 1 1}
      - {series: 'streameval_alert_cause{job="j", instance="a", model="m", kind="quality", cause="First."}', values: 1 stale}
      - {series: 'streameval_alert_cause{job="j", instance="a", model="m", kind="quality", cause="Since the onset, x is missing."}', values: _ 1}
      - {series: 'streameval_alert_cause{job="j", instance="a", model="m", kind="quality", field="f", value="v", cause="In the slice."}', values: 1 1}
      - {series: 'streameval_slice_drift_active{job="j", instance="a", model="m", metric="accuracy", field="f", value="v"}', values: 1 1}
    alert_rule_test:
      - alertname: StreamevalQualityDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, instance: a, model: m, severity: critical}
            exp_annotations:
              summary: A model is doing worse than its baseline.
              description: >-
                Model m is below its baseline by more than the tolerance in: accuracy.
                Since the onset, x is missing. The page of a explains the drop.
              runbook_url: docs/runbooks.md#streamevalqualitydrift
      - alertname: StreamevalSliceDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, instance: a, model: m, field: f, value: v, severity: warning}
            exp_annotations:
              summary: One slice of a model is doing worse than its baseline.
              description: Model m is below its baseline where f is v. In the slice.
              runbook_url: docs/runbooks.md#streamevalslicedrift

  - name: a further fall is another alert, and the last ends when its signal does
    interval: 5m
    input_series:
      - {series: 'streameval_slice_drift_active{model="m", metric="precision", field="f", value="v"}', values: 1 1 0}
      - {series: 'streameval_slice_drift_alert{model="m", field="f", value="v"}', values: 700 12000000 stale}
    alert_rule_test:
      - alertname: StreamevalSliceDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {model: m, field: f, value: v, alert: "12000000", severity: warning}
            exp_annotations:
              summary: One slice of a model is doing worse than its baseline.
              description: Model m is below its baseline where f is v.
              runbook_url: docs/runbooks.md#streamevalslicedrift
      - {alertname: StreamevalSliceDrift, eval_time: 10m}

  - name: a breached floor outlasts a restart and then resolves
    interval: 5m
    input_series:
      - {series: 'streameval_floor_breached{instance="a", model="m", metric="accuracy"}', values: 0 1 stale 1 0}
    alert_rule_test:
      - {alertname: StreamevalFloorBreached, eval_time: 0m}
      - alertname: StreamevalFloorBreached
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, model: m, metric: accuracy, severity: critical}
            exp_annotations:
              summary: A model is under its service level.
              description: The accuracy of model m is surely under its --floor. The page of a has the figures.
              runbook_url: docs/runbooks.md#streamevalfloorbreached
      - {alertname: StreamevalFloorBreached, eval_time: 20m}

  - name: slices and predictions drift on their own
    interval: 5m
    input_series:
      - {series: 'streameval_slice_drift_active{model="m", metric="accuracy", field="region", value="eu"}', values: 0 1}
      - {series: 'streameval_slice_drift_active{model="m", metric="accuracy", field="region", value="us"}', values: 0 0}
      - {series: 'streameval_prediction_drift_active{model="m", metric="scores"}', values: 0 1}
    alert_rule_test:
      - {alertname: StreamevalSliceDrift, eval_time: 0m}
      - {alertname: StreamevalPredictionDrift, eval_time: 0m}
      - alertname: StreamevalSliceDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {model: m, field: region, value: eu, severity: warning}
            exp_annotations:
              summary: One slice of a model is doing worse than its baseline.
              description: Model m is below its baseline where region is eu.
              runbook_url: docs/runbooks.md#streamevalslicedrift
      - alertname: StreamevalPredictionDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: A model's predictions have shifted.
              description: >-
                The predicted classes or scores of model m differ from its baseline's.
                Only labels can tell whether its quality fell.
              runbook_url: docs/runbooks.md#streamevalpredictiondrift

  - name: a floor holds for its model, or for all if it names none
    interval: 5m
    input_series:
      - {series: 'streameval:floor{model="fraud", metric="accuracy"}', values: 0.9x9}
      - {series: 'streameval_interval_upper{model="fraud", metric="accuracy", window="5m"}', values: 0.85x9}
      - {series: 'streameval_interval_upper{model="fraud", metric="accuracy", window="1h"}', values: 0.8x9}
      - {series: 'streameval_interval_upper{model="fraud", metric="roc_auc", window="1h"}', values: 0.51x9}
      - {series: 'streameval_interval_upper{model="other", metric="accuracy", window="1h"}', values: 0.3x9}
      - {series: 'streameval_interval_upper{model="other", metric="roc_auc", window="1h"}', values: 0.4x9}
    alert_rule_test:
      - {alertname: StreamevalBelowFloor, eval_time: 10m}
      - alertname: StreamevalBelowFloor
        eval_time: 20m
        exp_alerts:
          - exp_labels: {model: fraud, metric: accuracy, severity: critical}
            exp_annotations:
              summary: A metric is below its fixed floor.
              description: The accuracy of model fraud is at most 0.800, which is below its floor.
              runbook_url: docs/runbooks.md#streamevalbelowfloor
          - exp_labels: {model: other, metric: roc_auc, severity: critical}
            exp_annotations:
              summary: A metric is below its fixed floor.
              description: The roc_auc of model other is at most 0.400, which is below its floor.
              runbook_url: docs/runbooks.md#streamevalbelowfloor

  - name: predictions stop, but not for a busy or a retired model
    interval: 5m
    input_series:
      - {series: 'streameval_predictions_total{model="stopped"}', values: 0+10x5 50x30}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="stopped"}', values: 0+300x5 1500x30}
      - {series: 'streameval_predictions_total{model="busy"}', values: 0+10x36}
      - {series: 'streameval_predictions_total{model="retired"}', values: 50x36}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="retired"}', values: -700000x36}
    alert_rule_test:
      - {alertname: StreamevalPredictionsStopped, eval_time: 70m}
      - alertname: StreamevalPredictionsStopped
        eval_time: 100m
        exp_alerts:
          - exp_labels: {model: stopped, severity: warning}
            exp_annotations:
              summary: A model's predictions have stopped arriving.
              description: No prediction of model stopped has been read for an hour.
              runbook_url: docs/runbooks.md#streamevalpredictionsstopped

  - name: labels stop, even while assumed ones flow, but not for daily or still awaited labels
    interval: 1h
    input_series:
      - {series: 'streameval_predictions_total{model="stopped"}', values: 0+10x30}
      - {series: 'streameval_outcomes_total{model="stopped"}', values: 0 5x29}
      - {series: 'streameval_predictions_total{model="assumed"}', values: 0+10x30}
      - {series: 'streameval_outcomes_total{model="assumed"}', values: 0+10x30}
      - {series: 'streameval_labelled_predictions_total{model="assumed"}', values: 0 5x29}
      - {series: 'streameval_predictions_total{model="never"}', values: 0+10x30}
      - {series: 'streameval_labelled_predictions_total{model="never"}', values: 0x30}
      - {series: 'streameval_expired_predictions_total{model="never"}', values: 0+10x30}
      - {series: 'streameval_predictions_total{model="daily"}', values: 0+10x30}
      - {series: 'streameval_outcomes_total{model="daily"}', values: 0 5x23 250x5}
      - {series: 'streameval_predictions_total{model="new"}', values: 0+10x30}
      - {series: 'streameval_outcomes_total{model="new"}', values: 0x30}
      - {series: 'streameval_labelled_predictions_total{model="new"}', values: 0x30}
      - {series: 'streameval_expired_predictions_total{model="new"}', values: 0x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="StreamevalLabelsStopped"}', eval_time: 25h}
      - expr: group by (model) (ALERTS{alertname="StreamevalLabelsStopped", alertstate="firing"})
        eval_time: 29h
        exp_samples:
          - {labels: '{model="stopped"}', value: 1}
          - {labels: '{model="assumed"}', value: 1}
          - {labels: '{model="never"}', value: 1}

  - name: labels do not match, whether they pile up or expire as fast as they come
    interval: 5m
    input_series:
      - {series: 'streameval_unmatched_labels{instance="piling"}', values: 0+100x12}
      - {series: 'streameval_expired_labels_total{instance="piling"}', values: 0x12}
      - {series: 'streameval_matched_labels_total{instance="piling"}', values: 0+1x12}
      - {series: 'streameval_unmatched_labels{instance="expiring"}', values: 5000x12}
      - {series: 'streameval_expired_labels_total{instance="expiring"}', values: 0+100x12}
      - {series: 'streameval_matched_labels_total{instance="expiring"}', values: 0x12}
      - {series: 'streameval_unmatched_labels{instance="fine"}', values: 0+100x12}
      - {series: 'streameval_expired_labels_total{instance="fine"}', values: 0x12}
      - {series: 'streameval_matched_labels_total{instance="fine"}', values: 0+100x12}
    promql_expr_test:
      - expr: group by (instance) (ALERTS{alertname="StreamevalLabelsNotMatching", alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="piling"}', value: 1}
          - {labels: '{instance="expiring"}', value: 1}

  - name: a source rejects many records, falls behind or has a problem
    interval: 5m
    input_series:
      - {series: 'streameval_source_records_total{source="bad", role="predictions"}', values: 0+100x12}
      - {series: 'streameval_source_rejects_total{source="bad"}', values: 0+20x12}
      - {series: 'streameval_source_records_total{source="good", role="predictions"}', values: 0+100x12}
      - {series: 'streameval_source_rejects_total{source="good"}', values: 0+1x12}
      - {series: 'streameval_source_behind_bytes{source="growing"}', values: 2e8+1e7x12}
      - {series: 'streameval_source_behind_bytes{source="shrinking"}', values: 9e8-1e7x12}
      - {series: 'streameval_source_behind_bytes{source="small"}', values: 0+1000x12}
      - {series: 'streameval_source_behind_messages{source="stuck"}', values: 500000x12}
      - {series: 'streameval_source_problem{source="bad"}', values: 1x12}
      - {series: 'streameval_source_problem{source="good"}', values: 1 0x11}
    alert_rule_test:
      - alertname: StreamevalManyRejects
        eval_time: 40m
        exp_alerts:
          - exp_labels: {source: bad, severity: warning}
            exp_annotations:
              summary: Many records are being rejected.
              description: 20% of the records from bad cannot be used.
              runbook_url: docs/runbooks.md#streamevalmanyrejects
    promql_expr_test:
      - expr: group by (source) (ALERTS{alertname="StreamevalFallingBehind", alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{source="growing"}', value: 1}
          - {labels: '{source="stuck"}', value: 1}
      - expr: group by (source) (ALERTS{alertname="StreamevalSourceProblem", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{source="bad"}', value: 1}]

  - name: a loss alerts for an hour, even the first one or one during an outage
    interval: 5m
    input_series:
      - {series: 'streameval_losses_total{instance="a", source="s", reason="old"}', values: 5x48}
      - {series: 'streameval_losses_total{instance="a", source="s", reason="again"}', values: 5x44 6x3}
      - {series: 'streameval_losses_total{instance="a", source="s", reason="first"}', values: _x45 1x3}
      - {series: 'streameval_losses_total{instance="a", source="s", reason="outage"}', values: 5x3 _x41 6x3}
      - {series: 'streameval_losses_total{instance="a", source="s", reason="moved"}', values: 5x44 stale}
      - {series: 'streameval_losses_total{instance="b", source="s", reason="moved"}', values: _x45 5x3}
    promql_expr_test:
      - expr: group by (reason) (ALERTS{alertname="StreamevalDataLost", alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{reason="again"}', value: 1}
          - {labels: '{reason="first"}', value: 1}
          - {labels: '{reason="outage"}', value: 1}

  - name: a refused push alerts, unless its sender was asked to retry
    interval: 5m
    input_series:
      - {series: 'streameval_refused_requests_total{reason="bad_token"}', values: 0x10 1x2}
      - {series: 'streameval_refused_requests_total{reason="too_large"}', values: 0 3x11}
      - {series: 'streameval_refused_requests_total{reason="overloaded"}', values: 0+5x12}
    promql_expr_test:
      - expr: group by (reason) (ALERTS{alertname="StreamevalPushesRefused", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{reason="bad_token"}', value: 1}]

  - name: a limit alerts while it is being hit, from its first hit, but not for an old one
    interval: 5m
    input_series:
      - {series: 'streameval_read_records_total{instance="a"}', values: 0+100x30}
      - {series: 'streameval_limit_hits_total{instance="a", limit="old"}', values: 5x30}
      - {series: 'streameval_limit_hits_total{instance="a", limit="rising"}', values: 5+1x30}
      - {series: 'streameval_limit_hits_total{instance="a", limit="first"}', values: _x20 5x9}
      - {series: 'streameval_rejected_records_total{instance="a", source="s", reason="too_many_classes"}', values: 0+1x30}
      - {series: 'streameval_rejected_records_total{instance="a", source="s", reason="future_time"}', values: 0+1x30}
      - {series: 'streameval_join_evicted_rows_total{instance="a"}', values: 0+1x30}
      - {series: 'streameval_dropped_series{instance="a", model="m", detail="confusion"}', values: 9x30}
    promql_expr_test:
      - expr: group by (limit) (ALERTS{alertname="StreamevalLimitHit", alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{limit="rising"}', value: 1}
          - {labels: '{limit="first"}', value: 1}
          - {labels: '{limit="classes"}', value: 1}
          - {labels: '{limit="disk_budget"}', value: 1}
          - {labels: '{limit="series"}', value: 1}

  - name: the monitor is down, never came up or has left service discovery
    interval: 5m
    input_series:
      - {series: 'up{job="renamed", instance="a"}', values: 1 0x5}
      - {series: 'streameval_build_info{job="renamed", instance="a"}', values: 1 stale}
      - {series: 'up{job="streameval", instance="never"}', values: 0x6}
      - {series: 'up{job="streameval", instance="fine"}', values: 1x6}
      - {series: 'streameval_build_info{job="streameval", instance="fine"}', values: 1x6}
      - {series: 'up{job="gone", instance="a"}', values: 1 stale}
      - {series: 'streameval_build_info{job="gone", instance="a"}', values: 1 stale}
      - {series: 'up{job="node", instance="a"}', values: 0x6}
    promql_expr_test:
      - expr: group by (job, instance) (ALERTS{alertname="StreamevalDown", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="renamed", instance="a"}', value: 1}
          - {labels: '{job="streameval", instance="never"}', value: 1}
          - {labels: '{job="gone"}', value: 1}
