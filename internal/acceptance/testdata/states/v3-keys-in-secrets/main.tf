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
secret_namespace = "stored-v3-keys-in-secrets"
secret_name = "ca"
key_storage = "secret"
validity = "100y"
renew_before = "1d"
rotation_triggers = { n = "1" }

}

resource "webhooktls_certificate" "this" {
ca_cert_pem = webhooktls_ca.this.cert_pem
namespace = "stored-v3-keys-in-secrets"
service_name = "webhook"
secret_name = "webhook-tls"
ca_secret {
namespace = "stored-v3-keys-in-secrets"
name = "ca"
}
key_storage = "secret"
validity = "99y"
renew_before = "1d"

}

resource "webhooktls_ca_bundle" "this" {
ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
target {
  kind = "ValidatingWebhookConfiguration"
  name = "stored-v3-keys-in-secrets"
}

}

resource "webhooktls_restart_trigger" "this" {
revision = webhooktls_certificate.this.revision
workload {
  kind = "Deployment"
  namespace = "stored-v3-keys-in-secrets"
  name = "webhook"
}
depends_on = [webhooktls_ca_bundle.this]

}

