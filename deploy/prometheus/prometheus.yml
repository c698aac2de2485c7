# The Compose stack's Prometheus. For your own, copy rule_files and the scrape job.
global:
  # Short, so that the demo's graphs fill quickly. The rules need 2m or less.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: streameval
    static_configs:
      - targets: [streameval:19637]
