# ../before, migrated. The first apply adopts the pair and restarts nothing; a rotation then replaces it.
#
#   mv ../before/terraform.tfstate .
#   terraform apply
#   terraform apply -var ca_generation=2

# The Secret must outlive its resource. The tls_* resources exist only in state, and simply go.
removed {
  from = kubernetes_secret_v1.tls

  lifecycle {
    destroy = false
  }
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace            = var.namespace
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { version = yamldecode(file("${path.module}/../../charts/webhook/Chart.yaml")).version }
  release              = { revision = helm_release.webhook.metadata.revision }
}

resource "helm_release" "webhook" {
  name      = "webhook"
  namespace = var.namespace
  chart     = "${path.module}/../../charts/webhook"

  values = [yamlencode({
    tls = {
      secretName = module.tls.secret_name
      # Keep passing it: hashicorp/helm deletes a caBundle that the chart stops rendering, which fails admissions for a moment.
      caBundle = module.tls.ca_bundle_pem
    }
  })]
}
