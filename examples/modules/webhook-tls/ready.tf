variable "wait_until_ready" {
  description = "End each install, upgrade and rotation with a wait until the webhook works. What it must admit can then depend on the output ready."
  type        = bool
  default     = false
  nullable    = false
}

variable "dry_run_manifest" {
  description = "With wait_until_ready: an object that the webhook sees and allows, as YAML or JSON. The wait ends only when a dry run of it is admitted."
  type        = string
  default     = null
}

resource "webhooktls_ready" "this" {
  count = var.wait_until_ready ? 1 : 0

  namespace        = var.namespace
  service_name     = var.service_name
  dry_run_manifest = var.dry_run_manifest

  triggers = {
    certificate = webhooktls_certificate.this.revision
    release     = jsonencode(var.release)
  }

  timeouts {
    create = var.timeout
    update = var.timeout
  }

  depends_on = [webhooktls_ca_bundle.after_release, webhooktls_restart_trigger.this]
}

output "ready" {
  description = "Whether the module waits until the webhook works. Depend on it to come after that wait. The release cannot use it."
  value       = var.wait_until_ready
  depends_on  = [webhooktls_ready.this, webhooktls_ca_bundle.after_release, webhooktls_restart_trigger.this]

  precondition {
    condition     = var.wait_until_ready || var.dry_run_manifest == null
    error_message = "dry_run_manifest has no effect without wait_until_ready. Set wait_until_ready = true, or remove dry_run_manifest."
  }
}
