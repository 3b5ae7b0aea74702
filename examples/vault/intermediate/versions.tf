terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
    vault = {
      source  = "hashicorp/vault"
      version = "~> 5.9"
    }
    tls = {
      source  = "hashicorp/tls"
      version = "~> 4.3"
    }
  }
}
