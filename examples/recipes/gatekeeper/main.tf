# Gatekeeper, with its own certificate rotation off.
#
# To take over a release that made its own pair:
#
#   helm get values gatekeeper --namespace gatekeeper-system --output yaml   # for var.values
#   terraform import helm_release.this gatekeeper-system/gatekeeper
#   terraform apply
#   kubectl -n gatekeeper-system patch secret gatekeeper-webhook-server-cert -p '{"data":{"ca.key":null}}'
#
# Rotate the CA only after these steps: while Gatekeeper's rotation is on, it replaces a CA that is not its own.

locals {
  values = [var.values, yamlencode({
    # This stops the chart from rendering the Secret, and turns rotation off in the audit pod only.
    externalCertInjection = { enabled = true }
    controllerManager     = { disableCertRotation = true }
  })]
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "gatekeeper-webhook-service"
  secret_name      = "gatekeeper-webhook-server-cert"

  # Gatekeeper shows the same pair to external data providers.
  client_auth = true

  # Helm would delete the Secret in the takeover.
  secret_annotations = { "helm.sh/resource-policy" = "keep" }

  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
  release              = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name       = "gatekeeper"
  namespace  = module.tls.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}
