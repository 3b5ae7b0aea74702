terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

variable "kubeconfig" {
  type = string
}

variable "namespace" {
  type = string
}

variable "rotation" {
  type    = string
  default = "1"
}

variable "ca_overlap" {
  type    = string
  default = null
}

variable "restart" {
  type    = bool
  default = true
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_ca" "this" {
  rotation_triggers = { rotation = var.rotation }
}

resource "webhooktls_certificate" "this" {
  ca_cert_pem        = webhooktls_ca.this.cert_pem
  ca_private_key_pem = webhooktls_ca.this.private_key_pem
  ca_overlap         = var.ca_overlap
  namespace          = var.namespace
  service_name       = "webhook"
  secret_name        = "webhook-tls"
}

resource "webhooktls_ca_bundle" "this" {
  ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
  target {
    kind = "ValidatingWebhookConfiguration"
    name = var.namespace
  }
}

resource "webhooktls_restart_trigger" "this" {
  count = var.restart ? 1 : 0

  revision = webhooktls_certificate.this.revision
  workload {
    kind      = "Deployment"
    namespace = var.namespace
    name      = "webhook"
  }
  timeouts {
    create = "3m"
    update = "3m"
  }
  depends_on = [webhooktls_ca_bundle.this]
}
