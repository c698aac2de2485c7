apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: streameval
  labels: &labels
    app.kubernetes.io/name: streameval
spec:
  selector:
    matchLabels: *labels
  endpoints:
    - port: http
      interval: 15s
      relabelings:
        # A pod's address changes with each restart, which would split its series and alerts.
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
          targetLabel: instance
