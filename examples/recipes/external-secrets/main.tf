# External Secrets, without its cert-controller. The webhook shuts down when its certificate has
# under 90 days left. By default an apply renews at 243, so apply at least every five months.
#
# To take over a release whose cert-controller made its pair:
#
#   helm get values external-secrets --namespace external-secrets --output yaml   # for var.values
#   terraform import helm_release.this external-secrets/external-secrets
#   terraform apply
#   kubectl -n external-secrets patch secret external-secrets-webhook -p '{"data":{"ca.key":null}}'
#
# Rotate the CA only after these steps: while the cert-controller runs, it replaces a CA that is not its own.

locals {
  values = [var.values, yamlencode({
    certController = { create = false }
  })]
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "external-secrets-webhook"
  secret_name      = "external-secrets-webhook"

  # The chart renders the Secret, with no data.
  helm_release_name = "external-secrets"

  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
  release              = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name       = "external-secrets"
  namespace  = module.tls.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}
