terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

provider "webhooktls" {
 
}

resource "webhooktls_ca" "this" {
validity = "100y"
renew_before = "1d"
rotation_triggers = { n = "1" }

}

resource "webhooktls_certificate" "this" {
ca_cert_pem = webhooktls_ca.this.cert_pem
ca_private_key_pem = webhooktls_ca.this.private_key_pem
namespace = "stored-v3-staged"
service_name = "webhook"
secret_name = "webhook-tls"
validity = "99y"
renew_before = "1d"
bridge = false
}

resource "webhooktls_ca_bundle" "this" {
ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
target {
  kind = "ValidatingWebhookConfiguration"
  name = "stored-v3-staged"
}

}

resource "webhooktls_restart_trigger" "this" {
revision = webhooktls_certificate.this.revision
workload {
  kind = "Deployment"
  namespace = "stored-v3-staged"
  name = "webhook"
}
depends_on = [webhooktls_ca_bundle.this]

}

