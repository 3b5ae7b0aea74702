terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

variable "kubeconfig" {
  description = "Path of the kubeconfig for the cluster that runs webhook.yaml."
  type        = string
}

variable "rotation" {
  description = "Any change to this value rotates the CA."
  type        = string
  default     = "1"
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_webhook" "this" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"

  ca_rotation_triggers = { rotation = var.rotation }
}

output "renew_at" {
  description = "The first apply after this time renews the certificate."
  value       = webhooktls_webhook.this.renew_at
}
