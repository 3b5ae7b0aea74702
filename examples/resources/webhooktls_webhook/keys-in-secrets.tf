# State has no private key. The CA's is in the Secret webhook-tls-ca.
resource "webhooktls_webhook" "this" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"

  key_storage = "secret"
}
