variable "namespace" {
  type    = string
  default = "gatekeeper-system"
}

variable "chart" {
  description = "The chart. For a local copy, give only its path, as name."
  type        = object({ name = string, repository = optional(string), version = optional(string) })
  default = {
    name       = "gatekeeper"
    repository = "https://open-policy-agent.github.io/gatekeeper/charts"
    version    = "3.23.0"
  }
}

variable "values" {
  description = "Your own values for the chart, as YAML. In a takeover, all that the release has now."
  type        = string
  default     = "{}"
}

variable "ca_generation" {
  description = "Change it to rotate the CA."
  type        = number
  default     = 1
}

variable "admission_policy" {
  description = "Have the API server fill in an empty caBundle. The cluster must serve MutatingAdmissionPolicy."
  type        = bool
  default     = false
}
