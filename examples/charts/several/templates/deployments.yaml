{{- range $server, $ports := .Values.servers }}
{{- $listeners := list }}
{{- range $webhook, $port := $ports }}
{{- $listeners = append $listeners (printf "%v=%s" $port (get $.Values.secretNames $webhook)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $server }}
  namespace: {{ $.Release.Namespace }}
spec:
  replicas: {{ $.Values.replicas }}
  selector:
    matchLabels:
      app: {{ $server }}
  template:
    metadata:
      labels:
        app: {{ $server }}
      annotations:
        # Tells the sandbox's node which Secret each port serves. A real server has its own flags for that.
        testcluster/listeners: {{ join "," $listeners }}
    spec:
      containers:
        - name: server
          image: {{ $.Values.image }}
          ports:
            {{- range $ports }}
            - containerPort: {{ . }}
            {{- end }}
          # The chart ../webhook explains this probe and this hook.
          readinessProbe:
            tcpSocket:
              port: {{ values $ports | sortAlpha | first }}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            {{- range $webhook, $_ := $ports }}
            - name: {{ $webhook }}
              mountPath: /tls/{{ $webhook }}
              readOnly: true
            {{- end }}
      volumes:
        {{- range $webhook, $_ := $ports }}
        - name: {{ $webhook }}
          secret:
            secretName: {{ get $.Values.secretNames $webhook }}
        {{- end }}
{{- end }}
