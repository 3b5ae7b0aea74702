terraform {
  required_providers {
    webhooktls = { source = "webhooktls/webhooktls" }
  }
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_ca" "this" {
  rotation_triggers = { generation = var.generation }
}

resource "webhooktls_certificate" "this" {
  ca_cert_pem        = webhooktls_ca.this.cert_pem
  ca_private_key_pem = webhooktls_ca.this.private_key_pem
  namespace          = var.namespace
  service_name       = "webhook-0"
  secret_name        = "webhook-0-tls"
}

resource "webhooktls_restart_trigger" "this" {
  revision = webhooktls_certificate.this.revision
  workload {
    namespace = var.namespace
    uses      = "Secret/webhook-0-tls"
  }
}
