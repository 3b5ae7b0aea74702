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

resource "webhooktls_webhook" "this" {
  namespace            = var.namespace
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { rotation = var.rotation }
  ca_overlap           = var.ca_overlap
  restart              = var.restart
  timeouts {
    create = "3m"
    update = "3m"
  }
}
