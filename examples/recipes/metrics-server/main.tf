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

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "metrics-server"
  secret_name      = local.secret_name

  # An APIService that skips verification may have no caBundle.
  patch_bundles = var.verify

  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
  release              = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name       = "metrics-server"
  namespace  = module.tls.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}
