# These six are for the release: they wait for the first repair, and for nothing that waits for var.release.

output "secret_name" {
  description = "The Secret's name, once it is filled and the existing targets trust it."
  value       = webhooktls_certificate.this.secret_name
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "namespace" {
  description = "The namespace, at the same moment. As a release's namespace, it orders a chart that takes no Secret name after the Secret."
  value       = webhooktls_certificate.this.namespace
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "ca_bundle_pem" {
  description = "The CAs to trust, for a chart that renders caBundle from a value."
  value       = webhooktls_certificate.this.ca_bundle_pem
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "cert_pem" {
  description = "The certificate and its chain, for a chart that takes the pair as values."
  value       = webhooktls_certificate.this.cert_pem
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "private_key_pem" {
  description = "The certificate's private key. Null if key_storage is secret."
  value       = webhooktls_certificate.this.private_key_pem
  sensitive   = true
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "revision" {
  description = "Changes with the pair, for a chart that restarts its own pods. Use it with restart = false."
  value       = webhooktls_certificate.this.revision
  depends_on  = [webhooktls_ca_bundle.before_release, webhooktls_ca_bundle.secret]
}

output "fingerprint" {
  description = "The certificate's SHA-256 fingerprint."
  value       = webhooktls_certificate.this.fingerprint
}

output "not_after" {
  description = "When the certificate expires."
  value       = webhooktls_certificate.this.not_after
}

output "renew_at" {
  description = "The time from which an apply renews the certificate."
  value       = webhooktls_certificate.this.renew_at
}

# These two come after the release, so it cannot use them.

output "targets" {
  description = "The objects that call the webhook."
  value       = tolist(flatten(webhooktls_ca_bundle.after_release[*].matched))

  precondition {
    condition     = var.patch_bundles || var.admission_policy != true
    error_message = "admission_policy writes caBundle, and patch_bundles is false. Change one of them."
  }
}

output "workloads" {
  description = "The workloads that a new certificate restarts."
  value       = flatten(webhooktls_restart_trigger.this[*].matched)
}
