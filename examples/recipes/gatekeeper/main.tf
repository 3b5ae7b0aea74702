# Gatekeeper, with its own certificate rotation off.
#
# To take over a release that made its own pair:
#
#   helm get values gatekeeper --namespace gatekeeper-system --output yaml   # for var.values
#   terraform import helm_release.this gatekeeper-system/gatekeeper
#   old=$(kubectl -n gatekeeper-system get pods -o name -l control-plane)
#   terraform apply &&
#     kubectl -n gatekeeper-system wait --for=delete --timeout=10m $old &&
#     kubectl -n gatekeeper-system patch secret gatekeeper-webhook-server-cert -p '{"data":{"ca.key":null}}'
#
# An old pod makes a new CA as soon as ca.key is gone, even while it terminates, so do not skip the wait.
# Rotate the CA only after these steps.

locals {
  values = [var.values, yamlencode({
    # This stops the chart from rendering the Secret, and turns rotation off in the audit pod only.
    externalCertInjection = { enabled = true }
    controllerManager     = { disableCertRotation = true }

    # Without one, the chart renders an empty "annotations:". Helm and Argo CD then remove the restart annotation.
    podAnnotations = { "webhooktls/managed" = "true" }
  })]
}

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "gatekeeper-webhook-service"
  secret_name      = "gatekeeper-webhook-server-cert"

  # Gatekeeper shows the same pair to external data providers.
  client_auth = true

  # Helm would delete the Secret in the takeover.
  annotations = { "helm.sh/resource-policy" = "keep" }

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "gatekeeper"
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
