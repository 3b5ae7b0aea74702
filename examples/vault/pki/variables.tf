variable "namespace" {
  type    = string
  default = "example"
}

variable "issuer" {
  description = "The issuer that the role signs with: first or second."
  type        = string
  default     = "first"
}
