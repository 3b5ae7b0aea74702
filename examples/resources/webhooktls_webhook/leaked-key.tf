# One apply replaces the CA and the certificate, restarts the pods, and takes the old CA out of every caBundle.
resource "webhooktls_webhook" "this" {
  namespace    = "policy"
  service_name = "webhook"
  secret_name  = "webhook-tls"

  ca_rotation_triggers = { incident = "1" }
  ca_overlap           = "0s"
}
