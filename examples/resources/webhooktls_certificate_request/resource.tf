resource "webhooktls_certificate_request" "policy" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"
}

resource "vault_pki_secret_backend_sign" "policy" {
  backend     = "pki"
  name        = "webhooks"
  csr         = webhooktls_certificate_request.policy.csr_pem
  common_name = webhooktls_certificate_request.policy.common_name
}

resource "webhooktls_webhook" "policy" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"

  issued {
    cert_pem = vault_pki_secret_backend_sign.policy.certificate
    ca_pem   = vault_pki_secret_backend_sign.policy.issuing_ca
  }
}
