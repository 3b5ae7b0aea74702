# Vault signs an intermediate once, and the provider signs the webhook's certificates with it.
# The intermediate's key is in state.
#
#   helm install webhook ../../charts/webhook --namespace example
#   terraform apply
#   terraform apply -var generation=2

resource "terraform_data" "generation" {
  input = var.generation
}

resource "tls_private_key" "ca" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"

  lifecycle {
    replace_triggered_by = [terraform_data.generation]
  }
}

resource "tls_cert_request" "ca" {
  private_key_pem = tls_private_key.ca.private_key_pem

  subject {
    common_name = "Webhooks of ${var.namespace} ${var.generation}"
  }
}

resource "vault_pki_secret_backend_root_sign_intermediate" "ca" {
  backend     = "pki"
  csr         = tls_cert_request.ca.cert_request_pem
  common_name = tls_cert_request.ca.subject[0].common_name
  ttl         = "43800h"

  # Its key can then vouch for nothing but this namespace's Services.
  permitted_dns_domains = ["${var.namespace}.svc"]
  exclude_cn_from_sans  = true
}

resource "webhooktls_webhook" "this" {
  namespace    = var.namespace
  service_name = "webhook"
  secret_name  = "webhook-tls"

  ca_cert_pem        = vault_pki_secret_backend_root_sign_intermediate.ca.certificate
  ca_private_key_pem = tls_private_key.ca.private_key_pem
}
