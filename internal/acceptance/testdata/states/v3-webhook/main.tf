terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

provider "webhooktls" {

}





resource "webhooktls_webhook" "this" {
namespace = "stored-v3-webhook"
service_name = "webhook"
secret_name = "webhook-tls"
admission_policy = true
dns_names = ["hooks.example.com"]
labels = { team = "platform" }
helm_release_name = "policy"
release_inputs = { version = "1.0.0" }
workload {
  kind = "Deployment"
  name = "webhook"
}
ca_rotation_triggers = { n = "1" }

}
