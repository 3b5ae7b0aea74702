# kube-prometheus-stack, without its kube-webhook-certgen Jobs.
#
# To take over a release whose Jobs made its pair:
#
#   helm get values kube-prometheus-stack --namespace monitoring --output yaml   # for var.values
#   terraform import helm_release.this monitoring/kube-prometheus-stack
#   terraform apply

locals {
  values = [var.values, yamlencode({
    prometheusOperator = {
      admissionWebhooks = {
        patch = { enabled = false }

        # The chart's default with the Jobs. Without them it is Fail, and the first
        # install creates PrometheusRules before the operator can admit them.
        failurePolicy = "Ignore"
      }
    }
  })]
}

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "kube-prometheus-stack-operator"
  secret_name      = "kube-prometheus-stack-admission"

  # Prometheus reads "ca" too, to scrape the operator.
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
  name       = "kube-prometheus-stack"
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
