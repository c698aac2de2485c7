#!/bin/sh
# Print the rules as a PrometheusRule, which Kustomize cannot make from a plain rule file:
#   deploy/kubernetes/prometheus-rule.sh | kubectl apply -f -
set -eu

cat <<'HEADER'
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: streameval
  labels:
    app.kubernetes.io/name: streameval
spec:
HEADER
sed 's/^./  &/' "$(dirname "$0")/../prometheus/rules.yml"
