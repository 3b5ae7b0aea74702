terraform {
  required_providers {
    webhooktls = { source = "webhooktls/webhooktls" }
  }
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

# Odd generations have the policies, and even ones do not.
resource "webhooktls_webhook" "this" {
  count = var.webhooks

  namespace        = var.namespace
  service_name     = "webhook-${count.index}"
  secret_name      = "webhook-${count.index}-tls"
  admission_policy = var.generation % 2 == 1
}
