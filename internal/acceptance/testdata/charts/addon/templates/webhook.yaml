{{- $caBundle := "" }}
{{- if eq .Values.secret "looked-up" }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" .Release.Name) }}
{{- $caBundle = required "the Secret must exist first" (dig "data" "ca.crt" "" $secret) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
  # Helm would otherwise create it last, and the worker's pod could slip in before it.
  annotations: {helm.sh/hook: pre-install}
webhooks:
  {{- range $resource, $labels := dict "pods" (dict "worker" .Release.Name) "configmaps" (dict "testcluster/probe" "true") }}
  - name: {{ $resource }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      service: {namespace: {{ $.Release.Namespace }}, name: {{ $.Release.Name }}, port: 8443}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace }}}
    objectSelector:
      matchLabels: {{ toJson $labels }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [{{ $resource }}]}
  {{- end }}
