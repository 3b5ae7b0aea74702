# metrics-server, with an APIService that verifies it. By default the server
# makes a pair in memory, and the APIService skips verification.
#
# There is no pair to adopt, so a takeover gives the pods one first, and verifies second:
#
#   helm get values metrics-server --namespace kube-system --output yaml   # for var.values
#   terraform import helm_release.this kube-system/metrics-server
#   terraform apply -var verify=false
#   terraform apply

locals {
  secret_name = "metrics-server-tls"

  values = [var.values, yamlencode({
    tls        = { type = "existingSecret", existingSecret = { name = local.secret_name, lookup = false } }
    apiService = { insecureSkipTLSVerify = !var.verify }
  })]
}

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "metrics-server"
  secret_name      = local.secret_name

  # An APIService that skips verification may have no caBundle.
  patch_bundles = var.verify

  admission_policy     = var.admission_policy && var.verify
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "metrics-server"
  namespace  = webhooktls_webhook.this.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}

# This keeps the apply running, and so caBundle watched, until the release's webhook works.
resource "webhooktls_ready" "this" {
  count = var.verify ? 1 : 0

  namespace    = var.namespace
  service_name = webhooktls_webhook.this.service_name
  triggers     = { release = helm_release.this.metadata.revision }
}
