# Argo CD owns the chart's objects (application.yaml), and Terraform the Secret and caBundle.
# Apply this first. Without Argo CD, this command then does what a sync does:
#
#   helm template webhook ../charts/webhook --namespace example | kubectl apply --filename -

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "webhook"
  secret_name      = "webhook-tls"

  # The API server fills in caBundle whenever a sync would leave it empty.
  admission_policy = var.admission_policy

  ca_rotation_triggers = { generation = var.ca_generation }

  # For a Secret that the chart used to render: Argo CD must neither prune it nor call it out of sync.
  annotations = {
    "argocd.argoproj.io/sync-options"    = "Prune=false"
    "argocd.argoproj.io/compare-options" = "IgnoreExtraneous"
  }
}
