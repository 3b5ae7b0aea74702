# ingress-nginx, without its kube-webhook-certgen Jobs. A new certificate restarts the controller.
#
# To take over a release whose Jobs made its pair:
#
#   helm get values ingress-nginx --namespace ingress-nginx --output yaml   # for var.values
#   terraform import helm_release.this ingress-nginx/ingress-nginx
#   terraform apply

locals {
  values = [var.values, yamlencode({
    controller = { admissionWebhooks = { patch = { enabled = false } } }
  })]
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "ingress-nginx-controller-admission"
  secret_name      = "ingress-nginx-admission"
  secret_keys      = { cert = "cert", key = "key", ca = "ca" }

  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
  release              = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name       = "ingress-nginx"
  namespace  = module.tls.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}
