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

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "ingress-nginx-controller-admission"
  secret_name      = "ingress-nginx-admission"

  secret_keys {
    cert = "cert"
    key  = "key"
    ca   = "ca"
  }

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "ingress-nginx"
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
