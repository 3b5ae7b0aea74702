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

variable "hot_reload" {
  type = bool
}

provider "webhooktls" {
  config_path = var.kubeconfig
}

data "webhooktls_health" "this" {
  namespace    = var.namespace
  service_name = "webhook"
  secret_name  = "webhook-tls"
  hot_reload   = var.hot_reload
}
