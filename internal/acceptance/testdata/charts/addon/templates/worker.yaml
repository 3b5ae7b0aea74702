apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
spec:
  # Helm counts a Deployment as ready with maxUnavailable pods missing.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {worker: {{ .Release.Name }}}
  template:
    metadata:
      labels: {worker: {{ .Release.Name }}}
      annotations: {testcluster/ports: none}
    spec:
      containers:
        - name: worker
          image: example.com/addon:1
