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
rotation_triggers = { n = "2" }
secret_namespace = "stored-v3-arguments"
secret_name = "webhook-ca"
labels = { team = "platform" }
annotations = { note = "kept" }
}

resource "webhooktls_certificate" "this" {
ca_cert_pem = webhooktls_ca.this.cert_pem
ca_private_key_pem = webhooktls_ca.this.private_key_pem
namespace = "stored-v3-arguments"
service_name = "webhook"
secret_name = "webhook-tls"
validity = "99y"
renew_before = "1d"
other_services = ["other"]
client_auth = true
private_key_format = "PKCS1"
create_namespace = true
secret_keys {
  combined = "tls.pem"
}
}

resource "webhooktls_ca_bundle" "this" {
ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
hosts = webhooktls_certificate.this.hosts
keep_watching = true
target {
  kind      = "Secret"
  namespace = "stored-v3-arguments"
  name      = "trust"
  labels    = { team = "platform" }
}
}

resource "webhooktls_restart_trigger" "this" {
revision = webhooktls_certificate.this.revision
workload {
  kind = "Deployment"
  namespace = "stored-v3-arguments"
  name = "webhook"
}
depends_on = [webhooktls_ca_bundle.this]
max_concurrent = 2
}

resource "webhooktls_ready" "this" {
namespace = "stored-v3-arguments"
service_name = "webhook"
triggers = { revision = webhooktls_certificate.this.revision }
dry_run_manifest = jsonencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "ready" } })
depends_on = [webhooktls_restart_trigger.this]
}
