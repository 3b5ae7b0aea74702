# Goes beside ../stack/main.tf.
resource "webhooktls_ready" "this" {
  namespace        = var.namespace
  service_name     = "webhook"
  dry_run_manifest = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "ready" } })
  timeouts {
    create = "3m"
  }
  depends_on = [webhooktls_ca_bundle.this, webhooktls_restart_trigger.this]
}
