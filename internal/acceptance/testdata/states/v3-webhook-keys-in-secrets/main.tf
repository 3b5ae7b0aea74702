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
namespace = "stored-v3-webhook-keys-in-secrets"
service_name = "webhook"
secret_name = "webhook-tls"
key_storage = "secret"
ca_rotation_triggers = { n = "1" }

}
