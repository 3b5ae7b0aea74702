variable "min_remaining" {
  description = "How long every certificate and CA must still last."
  type        = string
  default     = "30d"
}

variable "namespace" {
  description = "Check only this namespace. By default, the whole cluster."
  type        = string
  default     = null
}

variable "ignore" {
  description = "Webhooks that may fail, by the name that starts their lines in the error."
  type        = set(string)
  default     = []
}
