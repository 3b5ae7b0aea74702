{{- range $server, $ports := .Values.servers }}
{{- range $webhook, $port := $ports }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $webhook }}
  namespace: {{ $.Release.Namespace }}
spec:
  selector:
    app: {{ $server }}
  ports:
    - port: {{ $port }}
{{- end }}
{{- end }}
