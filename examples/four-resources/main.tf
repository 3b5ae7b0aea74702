# The job of webhooktls_webhook as four resources, for when you need to name each target and workload,
# pin a field, or give the CA to something else. The chart comes first, and its pods wait for the Secret.
#
#   helm install webhook ../charts/webhook --namespace example
#   terraform apply
#   terraform apply -var ca_generation=2   # rotates the CA

resource "webhooktls_ca" "this" {
  rotation_triggers = { generation = var.ca_generation }
}

resource "webhooktls_certificate" "this" {
  ca_cert_pem        = webhooktls_ca.this.cert_pem
  ca_private_key_pem = webhooktls_ca.this.private_key_pem
  namespace          = var.namespace
  service_name       = "webhook"
  secret_name        = "webhook-tls"
}

resource "webhooktls_ca_bundle" "this" {
  ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
  target {
    kind = "ValidatingWebhookConfiguration"
    name = var.namespace
  }
}

resource "webhooktls_restart_trigger" "this" {
  revision = webhooktls_certificate.this.revision
  workload {
    kind      = "Deployment"
    namespace = var.namespace
    name      = "webhook"
  }
  depends_on = [webhooktls_ca_bundle.this]
}
