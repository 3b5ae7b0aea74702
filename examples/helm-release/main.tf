# hashicorp/helm installs a chart that takes an external Secret, in the same apply.
#
#   terraform apply
#   terraform apply -var 'values=logLevel: debug'
#   terraform apply -var 'values=logLevel: debug' -var ca_generation=2

locals {
  chart = "${path.module}/../charts/webhook"
}

resource "webhooktls_webhook" "this" {
  namespace            = var.namespace
  create_namespace     = true
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # What goes into the release. When it changes, the provider watches caBundle through the upgrade.
  release_inputs = {
    version = yamldecode(file("${local.chart}/Chart.yaml")).version
    values  = var.values
  }
}

resource "helm_release" "webhook" {
  name      = "webhook"
  namespace = webhooktls_webhook.this.namespace
  chart     = local.chart

  values = [
    yamlencode({ tls = { secretName = webhooktls_webhook.this.secret_name } }),
    var.values,
  ]
}

# The watch ends with the provider. This keeps that running until the release is up and the webhook works.
resource "webhooktls_ready" "this" {
  namespace    = var.namespace
  service_name = "webhook"
  triggers     = { release = helm_release.webhook.metadata.revision }
}
