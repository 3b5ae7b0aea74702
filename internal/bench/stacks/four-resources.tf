terraform {
  required_providers {
    webhooktls = { source = "webhooktls/webhooktls" }
  }
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_ca" "this" {
  count             = var.webhooks
  rotation_triggers = { generation = var.generation }
}

resource "webhooktls_certificate" "this" {
  count              = var.webhooks
  ca_cert_pem        = webhooktls_ca.this[count.index].cert_pem
  ca_private_key_pem = webhooktls_ca.this[count.index].private_key_pem
  namespace          = var.namespace
  service_name       = "webhook-${count.index}"
  secret_name        = "webhook-${count.index}-tls"
}

resource "webhooktls_ca_bundle" "this" {
  count         = var.webhooks
  ca_bundle_pem = webhooktls_certificate.this[count.index].ca_bundle_pem
  target {
    kind = "ValidatingWebhookConfiguration"
    name = "${var.namespace}-${count.index}"
  }
}

resource "webhooktls_restart_trigger" "this" {
  count    = var.webhooks
  revision = webhooktls_certificate.this[count.index].revision
  workload {
    kind      = "Deployment"
    namespace = var.namespace
    name      = "webhook-${count.index}"
  }
  depends_on = [webhooktls_ca_bundle.this]
}
