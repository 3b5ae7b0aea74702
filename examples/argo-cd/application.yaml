apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: webhook
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/charts.git
    path: webhook
  destination:
    server: https://kubernetes.default.svc
    namespace: example
  syncPolicy:
    automated:
      selfHeal: true
  # If the chart's pod template renders an empty "annotations:", give it any fixed pod annotation.
  # Otherwise self-heal removes the provider's restart annotation, whatever is ignored here.
  #
  # This keeps the provider's fields out of the diff. A sync leaves them alone because the chart
  # does not render them. Do not add the sync option RespectIgnoreDifferences=true.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: ValidatingWebhookConfiguration
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
    - group: admissionregistration.k8s.io
      kind: MutatingWebhookConfiguration
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
    - group: apiextensions.k8s.io
      kind: CustomResourceDefinition
      jsonPointers: [/spec/conversion/webhook/clientConfig/caBundle]
    - group: apiregistration.k8s.io
      kind: APIService
      jsonPointers: [/spec/caBundle]
    - group: apps
      kind: Deployment
      jsonPointers: [/spec/template/metadata/annotations/webhooktls~1revision]
