# Exits with 1 if any webhook is unhealthy or near its end, whoever manages it. It needs no state.
#
#   terraform plan

data "webhooktls_webhooks" "all" {
  namespace     = var.namespace
  min_remaining = var.min_remaining
}

locals {
  listed = data.webhooktls_webhooks.all.webhooks != null

  # What cannot be checked must not pass.
  problems_by_name = local.listed ? merge(
    {
      for name, webhook in data.webhooktls_webhooks.all.webhooks :
      name => coalesce(webhook.problems, ["its certificate could not be seen"])
    },
    {
      for caller in data.webhooktls_webhooks.all.url_callers :
      join("/", compact([caller.kind, caller.name, caller.webhook])) => caller.problems
    },
  ) : { cluster = tolist(["its webhooks could not be listed"]) }

  problems = flatten([
    for name, problems in local.problems_by_name : formatlist("%s: %s", name, problems) if !contains(var.ignore, name)
  ])
}

output "checked" {
  value = sort(setsubtract(keys(local.problems_by_name), var.ignore))

  # A check block would only warn, and exit with 0.
  precondition {
    condition     = length(local.problems) == 0
    error_message = join("\n", local.problems)
  }
}
