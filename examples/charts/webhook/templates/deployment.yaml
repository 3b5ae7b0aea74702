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
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # A token's mount needs the ConfigMap kube-root-ca.crt, which this webhook refuses until its pods run.
      automountServiceAccountToken: false
      containers:
        - name: webhook
          image: {{ .Values.image }}
          ports:
            - containerPort: {{ .Values.port }}
          # Without this, a new pod gets requests before its server listens.
          readinessProbe:
            tcpSocket:
              port: {{ .Values.port }}
            periodSeconds: 2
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
