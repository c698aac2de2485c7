apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml
  # Needs the Prometheus Operator; remove it if you have none.
  - servicemonitor.yaml

configMapGenerator:
  - name: streameval
    files: [streameval.toml]

# Build deploy/Dockerfile, push it, and name it here. The name below can never be pulled.
images:
  - name: streameval
    newName: registry.invalid/streameval
    newTag: 0.2.0
