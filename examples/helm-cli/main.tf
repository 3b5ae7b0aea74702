# The helm command installs a chart that takes an external Secret. Either may go first: the
# pods wait for the Secret, and the apply waits until the webhook works.
#
#   helm install webhook ../charts/webhook --namespace example
#   terraform apply
#   helm upgrade webhook ../charts/webhook --namespace example --set logLevel=debug

resource "webhooktls_webhook" "this" {
  namespace            = var.namespace
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }
}

# While this waits, a webhook configuration that Helm creates gets its caBundle. Leave it out if Helm always goes first.
resource "webhooktls_ready" "this" {
  namespace    = webhooktls_webhook.this.namespace
  service_name = webhooktls_webhook.this.service_name
}
