terraform {
  required_providers {
    webhooktls = { source = "webhooktls/webhooktls" }
  }
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_webhook" "this" {
  count                = var.webhooks
  namespace            = var.namespace
  service_name         = "webhook-${count.index}"
  secret_name          = "webhook-${count.index}-tls"
  ca_rotation_triggers = { generation = var.generation }
}
