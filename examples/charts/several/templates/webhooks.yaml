apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  {{- range $ports := .Values.servers }}
  {{- range $webhook, $port := $ports }}
  - name: {{ $webhook }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service:
        namespace: {{ $.Release.Namespace }}
        name: {{ $webhook }}
        port: {{ $port }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $.Release.Namespace }}
    # Pods need this ConfigMap to start, so no webhook may stand in its way.
    matchConditions:
      - name: not-the-root-ca
        expression: request.name != "kube-root-ca.crt"
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
        scope: Namespaced
  {{- end }}
  {{- end }}
