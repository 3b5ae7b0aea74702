{{- /* One file, since the Secret and caBundle must come from the same call of genCA. */}}
{{- $caBundle := .Values.tls.caBundle | b64enc }}
{{- $data := dict }}
{{- if .Values.tls.generate }}
{{- $data = (lookup "v1" "Secret" .Release.Namespace .Values.tls.secretName).data }}
{{- if not $data }}
{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $ca := genCA "chart-ca" 365 }}
{{- $pair := genSignedCert $host nil (list $host) 365 $ca }}
{{- $data = dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
{{- else if .Values.tls.cert }}
{{- $data = dict "tls.crt" (b64enc .Values.tls.cert) "tls.key" (b64enc .Values.tls.key) "ca.crt" $caBundle }}
{{- end }}
{{- if $data }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Values.tls.secretName }}
  namespace: {{ .Release.Namespace }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - name: configmaps.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      service:
        namespace: {{ .Release.Namespace }}
        name: {{ .Release.Name }}
        port: {{ .Values.port }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
        scope: Namespaced
