# Renders a Prometheus rule file that has each certificate's end written into it, and so needs no exporter.

terraform {
  required_version = ">= 1.5.7"
}

variable "not_after" {
  description = "The end of each certificate, in RFC 3339 and UTC, by the name that its alert is to carry."
  type        = map(string)
  nullable    = false

  validation {
    condition     = alltrue([for end in values(var.not_after) : try(formatdate("Z", end) == "Z", false)])
    error_message = "Each value of not_after must be a time in UTC, such as 2030-01-31T12:00:00Z. Leave out those that are null."
  }
}

variable "days" {
  description = "How many days before an end the alert fires. Keep it under renew_before, or it fires before an apply can renew."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = var.days > 0
    error_message = "The value of days must be more than 0."
  }
}

locals {
  metric = "webhooktls_not_after_timestamp_seconds"

  # Neither language turns a date into Unix time. With years that begin in March, a leap day is the last of its year.
  dates = {
    for name, end in var.not_after : name => {
      year   = formatdate("YYYY", end) - (formatdate("M", end) < 3 ? 1 : 0)
      day    = floor((153 * ((formatdate("M", end) + 9) % 12) + 2) / 5) + formatdate("D", end)
      second = 3600 * formatdate("h", end) + 60 * formatdate("m", end) + formatdate("s", end)
    }
  }
  first_of_1970 = 719469
  unix_times = {
    for name, at in local.dates : name => at.second + 86400 * (
      365 * at.year + floor(at.year / 4) - floor(at.year / 100) + floor(at.year / 400) + at.day - local.first_of_1970
    )
  }

  ends = [
    for name, at in local.unix_times : { record = local.metric, expr = "vector(${at})", labels = { webhook = name } }
  ]
  alert = {
    alert  = "WebhookCertificateNotRenewed"
    expr   = "${local.metric} - time() < ${var.days} * 86400"
    labels = { severity = "warning" }
    annotations = {
      summary = "The certificate of {{ $labels.webhook }} has under ${var.days} days left. Run terraform apply, and publish this rule again."
    }
  }
}

output "yaml" {
  description = "The rule file. It is also the spec of a PrometheusRule."
  value       = yamlencode({ groups = [{ name = "webhooktls", rules = concat(local.ends, [local.alert]) }] })
}
