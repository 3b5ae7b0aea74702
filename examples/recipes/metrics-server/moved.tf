# This keeps the CA and the certificate of a state that was applied with the webhook-tls module.
# It needs Terraform 1.8 or OpenTofu 1.10. With any other state, you can delete this file.
moved {
  from = module.tls.webhooktls_certificate.this
  to   = webhooktls_webhook.this
}
