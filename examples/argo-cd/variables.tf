variable "namespace" {
  type    = string
  default = "example"
}

variable "ca_generation" {
  description = "Change it to rotate the CA."
  type        = number
  default     = 1
}

variable "admission_policy" {
  description = "Set it to false on a cluster without MutatingAdmissionPolicy, and apply again after the first sync."
  type        = bool
  default     = true
}
