# Shows the cluster's webhooks, and changes nothing in it.
#
#   terraform apply
#   terraform output -json takeover > ../inventory-takeover/webhooks.json

data "webhooktls_webhooks" "all" {}

output "webhooks" {
  value = data.webhooktls_webhooks.all.webhooks
}

output "url_callers" {
  value = data.webhooktls_webhooks.all.url_callers
}

locals {
  # Several Services can share one Secret, and so one certificate.
  by_secret = {
    for webhook in coalesce(data.webhooktls_webhooks.all.webhooks, {}) : "${webhook.namespace}/${webhook.secret_name}" => webhook...
    if webhook.secret_keys == null ? false : contains(["helm", "unknown", "webhooktls"], webhook.managed_by)
  }
}

output "takeover" {
  description = "The module's inputs for each Secret that no controller writes."
  value = {
    for key, webhooks in local.by_secret : key => {
      namespace      = webhooks[0].namespace
      service_name   = webhooks[0].service_name
      other_services = length(webhooks) > 1 ? slice(webhooks[*].service_name, 1, length(webhooks)) : null
      secret_name    = webhooks[0].secret_name
      secret_keys    = webhooks[0].secret_keys
    }
  }
}
