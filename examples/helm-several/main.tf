# One release with three webhooks, each with its own Service, Secret and CA. Two of them share a Deployment.
#
#   terraform apply
#   terraform apply -var ca_generation=2

locals {
  chart = "${path.module}/../charts/several"
}

resource "webhooktls_webhook" "this" {
  for_each = toset(["policy", "quota", "audit"])

  namespace            = var.namespace
  create_namespace     = true
  service_name         = each.key
  secret_name          = "${each.key}-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # What goes into the release. When it changes, the provider watches caBundle through the upgrade.
  release_inputs = { version = yamldecode(file("${local.chart}/Chart.yaml")).version }
}

resource "helm_release" "webhooks" {
  name      = "webhooks"
  namespace = var.namespace
  chart     = local.chart

  values = [yamlencode({
    secretNames = { for name, webhook in webhooktls_webhook.this : name => webhook.secret_name }
  })]
}

# The watch ends with the provider. These keep that running until the release is up and each webhook works.
resource "webhooktls_ready" "this" {
  for_each = webhooktls_webhook.this

  namespace    = each.value.namespace
  service_name = each.value.service_name
  triggers     = { release = helm_release.webhooks.metadata.revision }
}
