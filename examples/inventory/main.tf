# Shows the cluster's webhooks, and changes nothing in it.
#
#   terraform apply
#
# To take them over, start from what `kubectl webhooktls check -o terraform` prints.

data "webhooktls_webhooks" "all" {}

output "webhooks" {
  value = data.webhooktls_webhooks.all.webhooks
}

output "url_callers" {
  value = data.webhooktls_webhooks.all.url_callers
}
