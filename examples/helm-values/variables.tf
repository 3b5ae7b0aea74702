variable "namespace" {
  type    = string
  default = "example"
}

variable "ca_generation" {
  description = "Change it to rotate the CA."
  type        = number
  default     = 1
}
