# Vault signs the webhook's certificate. The CA's key stays in Vault, and the certificate's stays out of state.
# It needs VAULT_ADDR, VAULT_TOKEN and a role, such as the one that the folder pki makes.
#
#   helm install webhook ../charts/webhook --namespace example
#   terraform apply
#   terraform apply -var generation=2

resource "webhooktls_certificate_request" "this" {
  namespace         = var.namespace
  service_name      = "webhook"
  secret_name       = "webhook-tls"
  rotation_triggers = { generation = var.generation }
}

resource "vault_pki_secret_backend_sign" "this" {
  backend     = "pki"
  name        = "webhooks"
  csr         = webhooktls_certificate_request.this.csr_pem
  common_name = webhooktls_certificate_request.this.common_name

  # Vault cuts this to the role's maximum. The request goes by the dates that it really gets.
  ttl = "2160h"
}

resource "webhooktls_webhook" "this" {
  namespace    = var.namespace
  service_name = "webhook"
  secret_name  = "webhook-tls"

  # After a change of issuer, the old CA leaves caBundle as soon as no pod needs it.
  ca_overlap = "0s"

  issued {
    cert_pem = vault_pki_secret_backend_sign.this.certificate
    ca_pem   = vault_pki_secret_backend_sign.this.issuing_ca
  }
}
