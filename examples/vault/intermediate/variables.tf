variable "namespace" {
  type    = string
  default = "example"
}

variable "generation" {
  description = "Change it to get a new intermediate."
  type        = number
  default     = 1
}
