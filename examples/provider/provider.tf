terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

provider "webhooktls" {
  config_path = "~/.kube/config"
}

resource "webhooktls_webhook" "this" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"
}
