apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: webhook
          image: {{ .Values.image }}
          ports:
            - containerPort: {{ .Values.port }}
          # Serve on until the Service has dropped this pod, or any rollout fails a few admissions.
          # For an image with no sleep program, Kubernetes 1.30 and later take `sleep: {seconds: 5}` in place of exec.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName }}
