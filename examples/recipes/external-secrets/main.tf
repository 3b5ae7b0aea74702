# External Secrets, without its cert-controller. The webhook shuts down when its certificate has
# under 90 days left. By default an apply renews at 243, so apply at least every five months.
#
# To take over a release whose cert-controller made its pair:
#
#   helm get values external-secrets --namespace external-secrets --output yaml   # for var.values
#   terraform import helm_release.this external-secrets/external-secrets
#   old=$(kubectl -n external-secrets get pods -o name -l app.kubernetes.io/name=external-secrets-cert-controller)
#   terraform apply &&
#     kubectl -n external-secrets wait --for=delete --timeout=10m $old &&
#     kubectl -n external-secrets patch secret external-secrets-webhook -p '{"data":{"ca.key":null}}'
#
# An old pod makes a new CA as soon as ca.key is gone, even while it terminates, so do not skip the wait.
# Rotate the CA only after these steps.

locals {
  values = [var.values, yamlencode({
    certController = { create = false }
  })]
}

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "external-secrets-webhook"
  secret_name      = "external-secrets-webhook"

  # The chart renders the Secret, with no data.
  helm_release_name = "external-secrets"

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "external-secrets"
  namespace  = webhooktls_webhook.this.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}

# This keeps the apply running, and so caBundle watched, until the release's webhook works.
resource "webhooktls_ready" "this" {
  namespace    = var.namespace
  service_name = webhooktls_webhook.this.service_name
  triggers     = { release = helm_release.this.metadata.revision }
}
