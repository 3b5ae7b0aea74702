terraform {
  required_providers {
    webhooktls = { source = "webhooktls/webhooktls" }
  }
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

resource "webhooktls_ca" "this" {}

resource "webhooktls_ca_bundle" "this" {
  ca_bundle_pem = webhooktls_ca.this.cert_pem
  target {
    kind = "ValidatingWebhookConfiguration"
    name = "${var.namespace}-0"
  }
}
