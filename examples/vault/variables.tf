variable "namespace" {
  type    = string
  default = "example"
}

variable "generation" {
  description = "Change it to get a new key and certificate now."
  type        = number
  default     = 1
}
