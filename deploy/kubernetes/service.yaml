apiVersion: v1
kind: Service
metadata:
  name: streameval
  labels: &labels
    app.kubernetes.io/name: streameval
spec:
  selector: *labels
  ports:
    - {name: http, port: 19637, targetPort: http}
