module "tls" {
  source = "./modules/webhook-tls"

  # One instance for each Secret, since several Services can share one.
  # "webhooktls" is in the list because that is who manages it after the first apply.
  for_each = {
    for webhook in data.webhooktls_webhooks.all.webhooks : "${webhook.namespace}/${webhook.secret_name}" => webhook...
    if webhook.secret_keys == null ? false : contains(["helm", "unknown", "webhooktls"], webhook.managed_by)
  }

  namespace            = each.value[0].namespace
  service_name         = each.value[0].service_name
  other_services       = length(each.value) > 1 ? slice(each.value[*].service_name, 1, length(each.value)) : null
  secret_name          = each.value[0].secret_name
  secret_keys          = each.value[0].secret_keys
  workloads            = each.value[0].workloads
  ca_rotation_triggers = { generation = 1 }
}
