resource "webhooktls_ready" "this" {
  namespace    = "policy"
  service_name = "webhook"
  triggers     = { certificate = webhooktls_certificate.this.revision }

  dry_run_manifest = yamlencode({
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "ready" }
  })

  depends_on = [webhooktls_ca_bundle.this, webhooktls_restart_trigger.this]
}
