variable "namespace" {
  type = string
}

variable "ca" {
  type = object({
    cert_pem        = string
    private_key_pem = string
  })
}

locals {
  chart = "${path.module}/../../charts/webhook"
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "webhook"
  secret_name      = "webhook-tls"
  ca               = var.ca

  release_inputs = { version = yamldecode(file("${local.chart}/Chart.yaml")).version }
  release        = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name      = "webhook"
  namespace = module.tls.namespace
  chart     = local.chart
  values    = [yamlencode({ tls = { secretName = module.tls.secret_name } })]
}
