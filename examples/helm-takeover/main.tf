# Take over from a chart that generated its own pair. The first apply keeps that pair and
# restarts nothing; a rotation then moves the webhook to our CA.
#
#   helm install webhook ../charts/webhook --namespace example --set tls.generate=true
#   terraform apply
#   terraform apply -var ca_generation=2
#
# The chart can go on looking the Secret up. To turn that off, use a server-side upgrade:
#
#   helm upgrade webhook ../charts/webhook --namespace example --set tls.generate=false --server-side=true

resource "webhooktls_webhook" "this" {
  namespace            = var.namespace
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # Without this, Helm deletes the Secret when the chart stops rendering it.
  annotations = { "helm.sh/resource-policy" = "keep" }
}

output "ca_bundle_pem" {
  description = "For a client-side upgrade, which deletes caBundle unless the chart goes on rendering it."
  value       = webhooktls_webhook.this.ca_bundle_pem
}
