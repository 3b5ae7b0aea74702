# hashicorp/helm installs a chart that takes the certificate, its key and the CAs as values, and renders the Secret.
#
#   terraform apply
#   terraform apply -var ca_generation=2

resource "webhooktls_webhook" "this" {
  namespace            = var.namespace
  create_namespace     = true
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # The Secret exists before the release does, and Helm refuses it unless it is marked as the release's.
  helm_release_name = "webhook"
  # The release rolls the pods, through the annotation below. A rotation and an upgrade then share one rollout.
  restart = false
}

resource "helm_release" "webhook" {
  name      = webhooktls_webhook.this.helm_release_name
  namespace = webhooktls_webhook.this.namespace
  chart     = "${path.module}/../charts/webhook"

  values = [yamlencode({
    podAnnotations = { tls-revision = webhooktls_webhook.this.revision }
    tls = {
      cert     = webhooktls_webhook.this.cert_pem
      key      = webhooktls_webhook.this.private_key_pem
      caBundle = webhooktls_webhook.this.ca_bundle_pem
    }
  })]
}
