resource "webhooktls_webhook" "this" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"
}
