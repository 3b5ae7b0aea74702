data "webhooktls_webhooks" "all" {}

output "webhooks" {
  value = data.webhooktls_webhooks.all.webhooks
}
