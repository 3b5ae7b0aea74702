variable "namespace" {
  type    = string
  default = "linkerd"
}

variable "chart" {
  description = "The chart. For a local copy, give only its path, as name."
  type        = object({ name = string, repository = optional(string), version = optional(string) })
  default = {
    name       = "linkerd-control-plane"
    repository = "https://helm.linkerd.io/edge"
    version    = "2026.8.3"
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
