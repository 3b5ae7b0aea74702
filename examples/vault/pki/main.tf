# What a PKI team would have: a mount with two issuers, and a strict role. Use it to try the example on a dev server.
#
#   terraform apply
#   terraform apply -var issuer=second

resource "vault_mount" "pki" {
  path                  = "pki"
  type                  = "pki"
  max_lease_ttl_seconds = 10 * 365 * 86400
}

resource "vault_pki_secret_backend_root_cert" "this" {
  for_each = toset(["first", "second"])

  backend     = vault_mount.pki.path
  type        = "internal"
  issuer_name = each.key
  common_name = "Example ${each.key} root"
  ttl         = 10 * 365 * 86400
}

resource "vault_pki_secret_backend_role" "webhooks" {
  backend    = vault_mount.pki.path
  name       = "webhooks"
  issuer_ref = vault_pki_secret_backend_root_cert.this[var.issuer].issuer_id

  allowed_domains             = ["webhook.${var.namespace}.svc"]
  allow_bare_domains          = true
  allow_localhost             = false
  allow_ip_sans               = false
  allow_wildcard_certificates = false
  require_cn                  = true
  key_type                    = "rsa"
  key_bits                    = 2048
  max_ttl                     = 30 * 86400
}
