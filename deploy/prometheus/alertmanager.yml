# Critical alerts go to the pager and the rest to chat, in one message for each model.
route:
  receiver: chat
  group_by: [alertname, job, model]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      receiver: pager

# Nothing is sent until you give each receiver an integration, such as:
#   webhook_configs:
#     - url: https://hooks.example.com/streameval
#       send_resolved: true
receivers:
  - name: pager
  - name: chat

# A cause silences its symptoms.
inhibit_rules:
  - source_matchers: [alertname="StreamevalQualityDrift"]
    target_matchers: ['alertname=~"Streameval(SliceDrift|PredictionDrift)"']
    equal: [job, instance, model]
  - source_matchers: ['alertname=~"Streameval(Down|SourceProblem|FallingBehind)"']
    target_matchers: ['alertname=~"Streameval(PredictionsStopped|LabelsStopped|LabelsNotMatching)"']
    equal: [job, instance]
