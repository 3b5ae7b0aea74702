# Argo CD owns the chart's objects (application.yaml), and Terraform the Secret and caBundle.
# Without Argo CD, this does what a sync does:
#
#   helm template webhook ../charts/webhook --namespace example | kubectl apply --filename -

module "tls" {
  source = "../modules/webhook-tls"

  namespace            = var.namespace
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # For a Secret that the chart used to render: Argo CD must neither prune it nor call it out of sync.
  secret_annotations = {
    "argocd.argoproj.io/sync-options"    = "Prune=false"
    "argocd.argoproj.io/compare-options" = "IgnoreExtraneous"
  }

  # Longer than Argo CD takes to notice a commit and sync it.
  timeout = "15m"
}
