terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
    helm = {
      source  = "hashicorp/helm"
      version = "~> 3.1"
    }
  }
}
