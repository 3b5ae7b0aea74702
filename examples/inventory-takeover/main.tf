# Takes over the webhooks in webhooks.json, which ../inventory writes. Review that file and commit it.
#
#   terraform apply
#   terraform apply -var ca_generation=2

module "tls" {
  source   = "../modules/webhook-tls"
  for_each = jsondecode(file("${path.module}/webhooks.json"))

  namespace            = each.value.namespace
  service_name         = each.value.service_name
  other_services       = each.value.other_services
  secret_name          = each.value.secret_name
  secret_keys          = each.value.secret_keys
  ca_rotation_triggers = { generation = var.ca_generation }

  # A webhook that is gone for now keeps its resources, and holds up no other.
  allow_missing = true
}
