variable "namespace" {
  type    = string
  default = "example"
}
